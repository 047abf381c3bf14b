// Reads settings from environment variables.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace fanfold::detail {

/// The variables that cap the threads of OpenMP, BLAS and their kin.
inline constexpr std::array thread_variables = {
    "OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",       "BLIS_NUM_THREADS",
    "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS",  "VECLIB_MAXIMUM_THREADS"};

/// An environment variable. An empty one counts as unset.
std::optional<std::string> setting(const char* name);

/// An environment variable as a whole number. Throws `InvalidInput` for any other text.
std::optional<std::int64_t> number_setting(const char* name);

/// The silence after which a member or a lease is lost: `FANFOLD_LIVENESS` seconds, or 30.
Duration liveness_period();
/// The number of heartbeats that a member sends in one liveness period.
inline constexpr int heartbeats_per_period = 8;

}  // namespace fanfold::detail

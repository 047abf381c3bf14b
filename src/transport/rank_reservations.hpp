// Lets members tell a rank that is slow to join from a rank whose process has already ended. The launcher
// holds a reservation for each rank for as long as that rank's process runs.
#pragma once

#include <string>

#include "base/fd.hpp"

namespace fanfold::detail {

/// The reservation lasts until the descriptor is closed. Throws `InvalidInput` if another launcher holds it.
Fd reserve_rank(const std::string& job, unsigned rank);
bool rank_is_reserved(const std::string& job, unsigned rank);

/// Across hosts, `FANFOLD_RESERVATIONS` names a file with one byte for each rank. The byte is 0 while the
/// rank runs, and then one of the values below. MPI detects ended ranks by itself once it has started, so on
/// MPI a reservation is marked `ended_on_mpi` and never released.
char reservation_state(const std::string& path, unsigned rank);
inline constexpr char reservation_given_up = 'x';
inline constexpr char ended_on_mpi = 'm';

}  // namespace fanfold::detail

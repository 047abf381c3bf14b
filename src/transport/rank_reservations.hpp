#pragma once

#include <string>

#include "base/fd.hpp"

namespace fanfold::detail {

/// A launcher holds a rank's place while its process runs, so that the others know when to stop waiting for
/// it. Throws `InvalidInput` if another launcher holds it.
Fd reserve_rank(const std::string& job, unsigned rank);
bool rank_is_reserved(const std::string& job, unsigned rank);

/// Across hosts, `FANFOLD_PLACES` names a file with a byte for each rank, which is 0 while it runs. Once MPI
/// has started, it accounts for its ranks by itself, so there a place is not given up.
char reservation_state(const std::string& path, unsigned rank);
inline constexpr char reservation_given_up = 'x';
inline constexpr char ended_on_mpi = 'm';

}  // namespace fanfold::detail

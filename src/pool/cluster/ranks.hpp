// Pools on MPI. The ranks of an MPI job share one wire for all their pools. Rank 0 coordinates, and the other
// ranks run its tasks.
#pragma once

#include "pool/cluster/gateway.hpp"

namespace fanfold::detail {

/// Thrown on a rank that has served until rank 0 was done. The program should exit with status 0.
struct Dismissed {};

/// On rank 0, returns once the other ranks have joined. Any other rank serves rank 0's pools inside this
/// call, and then throws `Dismissed`, or `EngineLost` if rank 0 is lost. It may be called more than once.
void gather_ranks(const ExecutedForkServer& fork_server, Deadline::InterruptCheck check);

/// Gathers the ranks, and shares out the workers and GPUs of each host among its ranks.
std::unique_ptr<Gateway> open_mpi_gateway(const ExecutedForkServer& fork_server,
                                          const ResourceRequest& resources, bool rank_0_works,
                                          std::shared_ptr<HostEventQueue> event_queue,
                                          Deadline::InterruptCheck check);

/// Lets the other ranks exit. It happens at exit anyway, but must come before MPI is finalised.
void dismiss_ranks();

/// Whether this process is a fork of a process that has gathered the ranks. Such a fork is not a rank.
bool is_fork_of_rank();

}  // namespace fanfold::detail

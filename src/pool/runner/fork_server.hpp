// The fork server: the single-threaded parent of a pool's runners. It forks runners on request, which is
// unsafe in the multi-threaded coordinator, and it reaps them and the orphans that their tasks leave.
#pragma once

#include "base/fd.hpp"
#include "pool/workload.hpp"

namespace fanfold::detail {

class ControlBlock;

/// Makes this process the fork server. If the coordinator dies, the fork server ends all its descendants and
/// exits. The call returns only in a forked runner, when that runner's work is done.
void run_fork_server(Workload& workload, Fd socket, pid_t coordinator);

/// Whether this program was started by an `ExecutedForkServer`.
bool started_as_fork_server();

/// In such a program, calls `run_fork_server` with the socket that it inherited.
void serve_as_fork_server(Workload& workload);

/// Restores the default action of the signals that end a program. The coordinator may have changed them.
void restore_default_signals();

/// Kills what a dead runner's tasks left running.
void kill_groups_of(const ControlBlock& control_block);

}  // namespace fanfold::detail

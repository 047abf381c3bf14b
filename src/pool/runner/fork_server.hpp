#pragma once

#include "base/fd.hpp"
#include "pool/workload.hpp"

namespace fanfold::detail {

class ControlBlock;

/// Makes this process the fork server: the single-threaded parent of a pool's runners, which outlives its
/// coordinator just long enough to end every descendant. Returns only in a runner whose work is done.
void run_fork_server(Workload& workload, Fd socket, pid_t coordinator);

/// Whether this program was started by an `ExecutedForkServer`.
bool started_as_fork_server();

/// `run_fork_server` in such a program.
void serve_as_fork_server(Workload& workload);

/// Undoes what a coordinator does to the signals that end a program.
void restore_default_signals();

/// Kills what a dead runner's tasks left running.
void kill_groups_of(const ControlBlock& control_block);

}  // namespace fanfold::detail

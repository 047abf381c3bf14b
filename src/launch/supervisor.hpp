// The supervisor is the process that runs a job: it starts the ranks, reacts to their failures and to
// signals, and stops the job.
#pragma once

#include "launch/plan.hpp"
#include "os/process_tree.hpp"

namespace fanfold::detail {

/// The message in which the launcher forwards a signal to the supervisor.
struct Interrupt {
  int signal = 0;
  /// Nonzero if the kernel sent the signal, as for Ctrl-C, and zero if a process sent it with `kill`.
  int is_from_terminal = 0;
};

/// What the supervisor knows of the launcher, its parent.
struct Launcher {
  pid_t pid = 0;
  /// Delivers `Interrupt` messages, and closes when the launcher dies.
  int socket = -1;
  std::optional<TerminalGroup> terminal_group;
};

/// Runs a job to its end, reports its failures, and returns the exit status. It leaves no descendant, even
/// when it throws. The calling process must block all signals, and have no other children.
int supervise(const Plan& plan, const Launcher& launcher);

}  // namespace fanfold::detail

#pragma once

#include "launch/plan.hpp"
#include "os/process_tree.hpp"

namespace fanfold::detail {

/// A signal that the launcher got, as it tells the supervisor.
struct Interrupt {
  int signal = 0;
  /// From the kernel, as for Ctrl-C, and not from `kill`.
  int is_from_terminal = 0;
};

/// What the supervisor knows of the launcher, its parent.
struct Launcher {
  pid_t pid = 0;
  /// Brings `Interrupt`s, and closes when the launcher dies.
  int socket = -1;
  std::optional<TerminalGroup> terminal_group;
};

/// Runs a job to its end, reports its failures, and returns the exit status. It leaves no descendant, even
/// when it throws. The calling process must block all signals, and have no other children.
int supervise(const Plan& plan, const Launcher& launcher);

}  // namespace fanfold::detail

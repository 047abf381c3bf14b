// Describes how a process ended, and picks the cause among several failures.
#pragma once

#include "launch/plan.hpp"
#include "os/subprocess.hpp"

namespace fanfold::detail {

struct ProcessExit {
  Start start;
  std::string host;
  pid_t pid = 0;
  int wait_status = 0;
  std::string last_errors;
  /// Whether the process reported the loss of a peer (transport/loss_report.hpp).
  bool has_lost_peer = false;
  /// Set if the process did not end by itself, such as "was lost: ...". It then replaces the description of
  /// `wait_status` in the headline.
  std::string external_cause;

  /// The exit status, or 128 plus the signal that killed the process.
  int status() const { return shell_status(wait_status); }
  /// Whether the process seems to have failed only because it lost a peer.
  bool blames_peer() const;
  /// Such as "rank 2 (worker, process 4711 on node7) exited with status 1".
  std::string headline(const Plan& plan) const;
};

/// The last lines of a process's error output, to follow a headline.
std::string quote_errors(std::string_view last_errors);

/// Takes failures that were seen close together, in the order seen, and sorts them: first the processes that
/// were killed, then those that failed by themselves, and last those that lost a peer. The order seen can
/// mislead, because a process's connections close before its exit is reported, so its peers may be reaped
/// first.
void put_cause_first(std::vector<ProcessExit>& failures);

}  // namespace fanfold::detail

#pragma once

#include "launch/plan.hpp"
#include "os/subprocess.hpp"

namespace fanfold::detail {

/// A process that has ended.
struct ProcessExit {
  Start start;
  std::string host;
  pid_t pid = 0;
  int wait_status = 0;
  std::string last_errors;
  /// Whether the process reported the loss of a peer (transport/loss_report.hpp).
  bool has_lost_peer = false;
  /// How it ended, where `wait_status` is not its own, as when its host was lost.
  std::string external_cause;

  /// Its own, or 128 plus the signal that killed it.
  int status() const { return shell_status(wait_status); }
  /// Whether its last words say that it failed for the loss of another.
  bool blames_peer() const;
  /// Who ended where, and how.
  std::string headline(const Plan& plan) const;
};

/// The last lines of a process's error output, to follow a headline.
std::string quote_errors(std::string_view last_errors);

/// Takes failures that came close together, in the order in which they were seen, and puts the likeliest
/// cause first. That order alone may mislead, since a process loses its connections before its end is seen.
void put_cause_first(std::vector<ProcessExit>& failures);

}  // namespace fanfold::detail

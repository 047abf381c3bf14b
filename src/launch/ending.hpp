#pragma once

#include <sys/types.h>

#include "launch/plan.hpp"

namespace fanfold::detail {

/// A process that has ended.
struct Ending {
  Start start;
  std::string host;
  pid_t pid = 0;
  int wait_status = 0;
  std::string last_errors;

  /// Its own, or 128 plus the signal that killed it.
  int status() const;
  /// Whether its last words say that it failed for the loss of another.
  bool blames_peer() const;
  /// Who ended where, and how.
  std::string headline(const Plan& plan) const;
  /// Its last lines of error output, to follow the headline.
  std::string quoted_errors() const;
};

/// Takes failures that came close together, in the order in which they were seen, and puts the likeliest
/// cause first. That order alone may mislead, since a process loses its connections before its end is seen.
void put_cause_first(std::vector<Ending>& failures);

}  // namespace fanfold::detail

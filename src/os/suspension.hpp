// Passes Ctrl-Z and `fg` on to this process's descendants, which the terminal's signals do not reach.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace fanfold::detail {

/// Works by polling the state of a process, so that the library need not install a signal handler in the
/// user's program.
class Suspension {
 public:
  /// Stops the descendants if `leader` has been stopped, and continues them if it runs again.
  void follow(pid_t leader);
  void set_in_force(bool is_in_force);
  bool is_in_force() const { return stopped_.has_value(); }

 private:
  /// The processes that this object has stopped, parents first. Processes that were stopped already are left
  /// out, and so stay stopped.
  std::optional<std::vector<pid_t>> stopped_;
};

}  // namespace fanfold::detail

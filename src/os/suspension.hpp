#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

namespace fanfold::detail {

/// Passes Ctrl-Z and `fg` on to this process's descendants, which the terminal's signals do not reach. It
/// works by looking, so that a library need install no signal handler in its caller.
class Suspension {
 public:
  /// Stops the descendants if `leader` has been stopped, and continues them if it runs again.
  void follow(pid_t leader);
  void set_in_force(bool is_in_force);
  bool is_in_force() const { return stopped_.has_value(); }

 private:
  /// Parents first. Those that somebody else had stopped are left out, and so stay stopped.
  std::optional<std::vector<pid_t>> stopped_;
};

}  // namespace fanfold::detail

// Starts children, and makes sure that they and all their descendants can be signalled and end with this
// process.
#pragma once

#include <set>

#include "os/program.hpp"
#include "os/variables.hpp"

namespace fanfold::detail {

/// The launcher's own process group, when standard input is the controlling terminal. Only the foreground
/// process group can read a terminal, so rank 0 runs in this group too.
struct TerminalGroup {
  pid_t id = 0;
  /// A process in the group that blocks every signal. If a signal is pending there, it was sent to the whole
  /// group, so rank 0 has received it already and must not get it twice.
  pid_t signal_probe = 0;
};

/// Makes this process a subreaper, so that orphaned descendants stay in the tree. The process must block all
/// signals, and have no other children.
class ProcessTree {
 public:
  struct Streams {
    /// Negative for /dev/null.
    int input = -1;
    int output = STDOUT_FILENO;
    int errors = STDERR_FILENO;
    bool may_use_terminal = false;
  };
  struct Exit {
    pid_t pid = 0;
    int wait_status = 0;
  };

  /// Raises this process's limit on open files, and throws if that is still below `open_files`.
  explicit ProcessTree(std::size_t open_files, std::optional<TerminalGroup> terminal_group = std::nullopt);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  /// Throws `InvalidInput` for a program that cannot be executed.
  pid_t start(const Invocation& invocation, const Variables& environment, const Streams& streams);

  /// Readable when there is something to reap.
  int exit_notices() const { return child_signals_.get(); }
  /// Reaps the children that have ended, including adopted orphans. The earliest to end comes first.
  std::vector<Exit> reap();
  bool any_left() const { return any_left_; }

  /// Sends a signal to each child's process group. No group gets the same signal twice.
  void signal_all(int signal);
  /// Like `signal_all`, for a signal that the terminal's process group may have received already.
  void relay(int signal);
  /// Sends SIGTERM to each descendant that has not yet received it.
  void terminate_descendants();
  /// Kills what the ended `process` has left in its process group.
  void kill_leftovers_of(pid_t process, bool may_use_terminal) const;
  /// Returns once no descendant is left.
  void kill_all();

 private:
  void signal_group_of(pid_t process, int signal);
  void signal_once(pid_t target, int signal);

  std::optional<TerminalGroup> terminal_group_;
  rlimit inherited_file_limit_;
  Fd no_input_;
  Fd child_signals_;
  bool any_left_ = false;
  /// The signals sent so far. Each target is as `kill` takes it: a pid, or a negated process group.
  std::set<std::pair<pid_t, int>> signalled_;
};

}  // namespace fanfold::detail

#pragma once

#include <set>

#include "base/function_ref.hpp"
#include "os/program.hpp"
#include "os/variables.hpp"

namespace fanfold::detail {

/// Returns `roots` and all their descendants, parents first. `visit` gets each process before its children
/// are listed.
std::vector<pid_t> walk_trees(std::vector<pid_t> roots, FunctionRef<void(pid_t)> visit);

/// The process group that the shell knows as this job, when standard input is its terminal. Only members of
/// that group can use the terminal, so rank 0 runs in it.
struct TerminalGroup {
  pid_t id = 0;
  /// A member that blocks every signal. One that is pending there was sent to the whole group.
  pid_t signal_probe = 0;
};

/// This process's children and all their descendants, which end with it. The process must block all signals,
/// and have no other children.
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
  /// Adopted orphans are among them. The first is the one that ended first.
  std::vector<Exit> reap();
  bool any_left() const { return any_left_; }

  // As those of `Processes`.
  void signal_all(int signal);
  void relay(int signal);
  void terminate_descendants();
  void kill_leftovers_of(pid_t process, bool may_use_terminal) const;
  void kill_all();

 private:
  void signal_group_of(pid_t process, int signal);
  void signal_once(pid_t target, int signal);

  std::optional<TerminalGroup> terminal_group_;
  rlimit inherited_file_limit_;
  Fd no_input_;
  Fd child_signals_;
  bool any_left_ = false;
  /// Targets as `kill` takes them, each with a signal that it has had.
  std::set<std::pair<pid_t, int>> signalled_;
};

}  // namespace fanfold::detail

// Child processes outside hot paths: forking a helper, waiting for a child, and running a short command for
// its output. Tasks and ranks are started by `start_program` (os/program.hpp).
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "os/variables.hpp"

namespace fanfold::detail {

/// Runs `body` in a forked child that blocks all signals and exits with the result of `body`. The child is
/// renamed to `name`, so that killing the parent by name does not kill the child too.
pid_t fork_child(const char* name, const std::function<int()>& body);

/// Waits until `child` has ended, reaps it, and returns the status that `waitpid` gives.
int wait_for_child(pid_t child);

/// Converts a status of `waitpid` to a shell's: the exit status, or 128 plus the signal.
int shell_status(int wait_status);

struct CompletedProcess {
  /// As a shell gives it: 127 for a program that cannot run, and 124 for one that outlasted the deadline.
  int status = 0;
  std::string output;
  std::string errors;

  /// The tail of standard error, or else of standard output, for use in an error message.
  std::string last_output() const;
};

/// Runs a short command from PATH to its end. The command may use the terminal, as ssh does to run_subprocess
/// for a password. Unlike `start_program`, this is safe in a process with signal handlers, and the command is
/// not killed when the calling thread ends. Throws `Error` if the command prints more than `max_bytes` on a
/// stream.
CompletedProcess run_subprocess(const std::vector<std::string>& command, Deadline deadline,
                                std::string_view input = {}, const Variables& more_variables = {},
                                std::size_t max_bytes = std::string::npos);

}  // namespace fanfold::detail

#include "os/subprocess.hpp"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/process.hpp"
#include "os/program.hpp"

namespace fanfold::detail {
namespace {

constexpr int timed_out = 124;
constexpr int cannot_run = 127;

std::string content_of(const Fd& file, const std::string& program, std::size_t max_bytes) {
  std::string content = read_file(fmt::format("/proc/self/fd/{}", file.get()), max_bytes);
  if (content.size() > max_bytes)
    throw Error(
        fmt::format("{} has printed more than {} bytes, from {} on", program, max_bytes, excerpt(content)));
  return content;
}

/// Returns an errno, or 0.
int spawn_with(pid_t& child, const std::vector<std::string>& command,
               const std::vector<std::string>& environment, const std::array<Fd, 3>& streams) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < 3; ++stream)
    ::posix_spawn_file_actions_adddup2(&actions, streams[stream].get(), stream);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error = ::posix_spawnp(&child, command.front().c_str(), &actions, &attributes,
                                   pointers_to(command).data(), pointers_to(environment).data());
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

/// Returns the shell's status. At the deadline, kills the child and its descendants and returns nothing.
std::optional<int> await_status(pid_t child, Deadline& deadline) {
  int status = 0;
  for (Duration pause = 1ms; ::waitpid(child, &status, WNOHANG) == 0;
       pause = std::min<Duration>(2 * pause, 20ms)) {
    if (deadline.next_sleep() == Duration::zero()) {
      kill_tree(child);
      wait_for_child(child);
      return std::nullopt;
    }
    std::this_thread::sleep_for(pause);
  }
  return shell_status(status);
}

}  // namespace

pid_t fork_child(const char* name, const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child < 0) throw_errno("start a process");
  if (child > 0) return child;
  set_blocked_signals(true);
  ::prctl(PR_SET_NAME, name);
  try {
    ::_exit(body());
  } catch (...) {
    print_message(describe_current_exception());
    ::_exit(error_status);
  }
}

int wait_for_child(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

int shell_status(int wait_status) {
  return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : signal_status(WTERMSIG(wait_status));
}

std::string CompletedProcess::last_output() const {
  constexpr std::size_t max_size = 1000;
  std::string words = errors.find_first_not_of(" \n") == std::string::npos ? output : errors;
  words.erase(words.find_last_not_of(" \r\n") + 1);
  return words.empty() ? fmt::format("it exited with status {}", status)
                       : words.substr(words.size() - std::min(words.size(), max_size));
}

// The streams are temporary files rather than pipes. So neither process can block the other, and a daemon
// that the command leaves behind cannot delay end of file.
CompletedProcess run_subprocess(const std::vector<std::string>& command, Deadline deadline,
                                std::string_view input, const Variables& more_variables,
                                std::size_t max_bytes) {
  const std::array streams{temporary_file(), temporary_file(), temporary_file()};
  write_all(streams[0].get(), bytes_of(input), "write a temporary file");
  ::lseek(streams[0].get(), 0, SEEK_SET);
  pid_t child = 0;
  if (const int error = spawn_with(child, command,
                                   assignments_of(overlaid(inherited_variables(), more_variables)), streams))
    return {cannot_run, "", fmt::format("cannot run {}: {}", command.front(), describe_errno(error))};
  std::optional<int> status;
  try {
    status = await_status(child, deadline);
  } catch (...) {
    ::kill(child, SIGTERM);
    start_thread("ff-reaper", [child] { wait_for_child(child); }).detach();
    throw;
  }
  CompletedProcess result{status.value_or(timed_out), content_of(streams[1], command.front(), max_bytes),
                          content_of(streams[2], command.front(), max_bytes)};
  if (!status)
    result.errors += fmt::format("{} gave no answer in {:g} s", command.front(), deadline.seconds());
  return result;
}

}  // namespace fanfold::detail

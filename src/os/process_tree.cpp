#include "os/process_tree.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

/// Returns the limit as it was.
rlimit raise_file_limit_for(std::size_t open_files) {
  constexpr rlim_t for_the_rest = 16;
  rlimit inherited{};
  ::getrlimit(RLIMIT_NOFILE, &inherited);
  if (const rlim_t needed = open_files + for_the_rest; needed > inherited.rlim_max) {
    throw InvalidInput(fmt::format("-n and -s ask for {} open files, and the limit is {}: raise `ulimit -n`",
                                   needed, inherited.rlim_max));
  }
  const rlimit raised{inherited.rlim_max, inherited.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
  return inherited;
}

[[noreturn]] void throw_exec_error(const std::string& name, int error) {
  std::string cause = describe_errno(error);
  if (error == ENOEXEC) cause = "it is not a program for this machine, nor a script that starts with #!";
  if (error == ENOENT) cause = "it or its interpreter is missing (check its #! line, also for a CR)";
  throw InvalidInput(fmt::format("cannot run {}: {}", excerpt(name, 200), cause));
}

}  // namespace

ProcessTree::ProcessTree(std::size_t open_files, std::optional<TerminalGroup> terminal_group)
    : terminal_group_(terminal_group),
      inherited_file_limit_(raise_file_limit_for(open_files)),
      no_input_(checked_fd(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null")),
      child_signals_(child_signals()) {
  become_subreaper();
}

ProcessTree::~ProcessTree() { end_descendants(); }

pid_t ProcessTree::start(const Invocation& invocation, const Variables& environment, const Streams& streams) {
  const std::vector<std::string> assignments = assignments_of(environment);
  const pid_t shared_group = terminal_group_ && streams.may_use_terminal ? terminal_group_->id : 0;
  const StartedChild child =
      start_program(invocation, {.input = streams.input < 0 ? no_input_.get() : streams.input,
                                 .output = streams.output,
                                 .errors = streams.errors,
                                 .environment = pointers_to(assignments).data(),
                                 .group = shared_group,
                                 .leaves_terminal = shared_group == 0,
                                 .open_files = &inherited_file_limit_});
  any_left_ = true;
  if (child.error != 0) throw_exec_error(invocation.arguments.front(), child.error);
  return child.pid;
}

std::vector<ProcessTree::Exit> ProcessTree::reap() {
  std::vector<Exit> exits;
  const auto reap_one = [&](pid_t which) {
    int status = 0;
    const pid_t pid = ::waitpid(which, &status, WNOHANG);
    if (pid > 0) exits.push_back({pid, status});
    return pid;
  };
  // `waitpid` returns children in the order of their creation, not of their exit. But when several SIGCHLDs
  // are merged, the kernel keeps the details of the first, which names the child that ended first.
  signalfd_siginfo first{};
  if (::read(child_signals_.get(), &first, sizeof first) > 0 && first.ssi_pid != 0) {
    reap_one(static_cast<pid_t>(first.ssi_pid));
  }
  pid_t last = 0;
  while ((last = reap_one(-1)) > 0) {
  }
  any_left_ = last == 0;
  return exits;
}

void ProcessTree::signal_all(int signal) {
  // Orphans are among the children, so this reaches the groups of ended processes too.
  for (const pid_t child : children_of(::getpid())) signal_group_of(child, signal);
}

void ProcessTree::relay(int signal) {
  if (terminal_group_ && is_pending(signal, terminal_group_->signal_probe).value_or(false)) {
    signalled_.emplace(-terminal_group_->id, signal);
  }
  signal_all(signal);
}

void ProcessTree::terminate_descendants() {
  for (const pid_t child : children_of(::getpid())) {
    for (const pid_t process : tree_of(child)) signal_group_of(process, SIGTERM);
  }
}

void ProcessTree::kill_leftovers_of(pid_t process, bool may_use_terminal) const {
  const pid_t group = terminal_group_ && may_use_terminal ? terminal_group_->id : process;
  for (const pid_t child : children_of(::getpid())) {
    if (::getpgid(child) == group) kill_tree(child);
  }
}

void ProcessTree::kill_all() {
  end_descendants();
  signalled_.clear();
  any_left_ = false;
}

void ProcessTree::signal_group_of(pid_t process, int signal) {
  const pid_t group = ::getpgid(process);
  if (group <= 0 || signalled_.contains({-group, signal})) return;
  if (!terminal_group_ || group != terminal_group_->id) return signal_once(-group, signal);
  // The terminal's group also holds the launcher and the rest of its pipeline, so signal its members one by
  // one.
  for (const pid_t member : tree_of(process)) {
    if (::getpgid(member) == group) signal_once(member, signal);
  }
}

void ProcessTree::signal_once(pid_t target, int signal) {
  if (!signalled_.emplace(target, signal).second) return;
  ::kill(target, signal);
  ::kill(target, SIGCONT);  // a stopped process cannot clean up
}

}  // namespace fanfold::detail

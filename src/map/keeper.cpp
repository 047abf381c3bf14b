#include "map/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <stdio_ext.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/shared_memory.hpp"
#include "base/socket.hpp"
#include "base/suspension.hpp"
#include "base/text.hpp"
#include "map/keeper_protocol.hpp"
#include "map/lineage.hpp"
#include "map/runner.hpp"
#include "map/slate.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration time_to_exit = 2s;
// The socket does not show that the coordinator is suspended, nor that it is dead while a fork of it lives.
constexpr int parent_check_ms = 100;

// The terminal's signals then reach the coordinator alone, and a task that asks it for input fails at once
// instead of being stopped.
void leave_terminal() {
  ::setpgid(0, 0);
  const Fd terminal(::open("/dev/tty", O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (terminal) ::ioctl(terminal.get(), TIOCNOTTY);
  int null = -1;
  while ((null = ::open("/dev/null", O_RDWR)) >= 0 && null <= STDERR_FILENO) {
  }
  ::dup2(null, STDIN_FILENO);
  ::close(null);
}

[[noreturn]] void die_of_exception(const char* who) {
  tell_user(text("{} failed: {}", who, describe_current_exception()));
  ::_exit(EXIT_FAILURE);
}

struct NewRunner {
  KeeperRequest request;
  Fd invitation;
  Mapping slate;
};

class Keeper {
 public:
  Keeper(Workload& workload, int socket, pid_t coordinator)
      : workload_(workload), socket_(socket), signals_(child_signals()), coordinator_(coordinator) {}

  /// Returns a value in each forked runner, and none when the keeper is done.
  std::optional<NewRunner> serve() {
    tell({KeeperNews::Kind::ready});
    while (::getppid() == coordinator_) {
      std::array<pollfd, 2> watched{{{socket_, POLLIN, 0}, {signals_.get(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), parent_check_ms);
      suspension_.follow(coordinator_);
      reap();
      KeeperRequest request;
      std::deque<Fd> files;
      const auto size =
          receive_datagram(socket_, std::as_writable_bytes(std::span(&request, 1)), files, Waiting::no);
      if (!size) continue;
      if (*size == 0) break;
      if (request.kind == KeeperRequest::Kind::finish) {
        await_runners();
        break;
      }
      if (request.kind == KeeperRequest::Kind::kill) {
        kill(request.runner);
      } else if (auto runner = start(request, files)) {
        return runner;
      }
    }
    return std::nullopt;
  }

 private:
  struct Child {
    std::uint32_t runner;
    Mapping slate;
  };

  std::optional<NewRunner> start(const KeeperRequest& request, std::deque<Fd>& files) {
    family_ = request.family;
    Mapping slate = Mapping::shared(files.at(1).get(), sizeof(Slate));
    const pid_t child = workload_.fork();
    if (child == 0) return NewRunner{request, std::move(files.at(0)), std::move(slate)};
    if (child < 0) {
      tell({KeeperNews::Kind::not_started, request.runner, errno});
    } else {
      children_.emplace(child, Child{request.runner, std::move(slate)});
    }
    return std::nullopt;
  }

  void kill(std::uint32_t runner) const {
    for (const auto& [process, child] : children_) {
      if (child.runner == runner) kill_tree(process);
    }
  }

  void reap() {
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) {
    }
    int status = 0;
    bool lost_stray = false;
    for (pid_t process = 0; (process = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto child = children_.extract(process);
      if (!child) {
        lost_stray = true;
        continue;
      }
      has_lost_runner_ = true;
      kill_strays();
      kill_groups_of(child.mapped().slate.as<Slate>());
      tell({KeeperNews::Kind::ended, child.mapped().runner, status});
    }
    if (lost_stray && has_lost_runner_) kill_strays();  // it may have left children of its own
  }

  // Of the orphans that this process has adopted, those of living runners may still be wanted.
  void kill_strays() const {
    for (const pid_t process : children_of(::getpid())) {
      if (children_.contains(process)) continue;
      const std::optional<Lineage> lineage = lineage_of(process);
      if (!lineage || lineage->family != family_) continue;
      const auto is_ancestor = [&](const auto& entry) { return entry.second.runner == lineage->runner; };
      if (std::none_of(children_.begin(), children_.end(), is_ancestor)) kill_tree(process);
    }
  }

  void await_runners() {
    const TimePoint deadline = Clock::now() + time_to_exit;
    while (!children_.empty() && Clock::now() < deadline) {
      pollfd watched{signals_.get(), POLLIN, 0};
      ::poll(&watched, 1, milliseconds_until(deadline));
      reap();
    }
  }

  void tell(const KeeperNews& news) const {
    send_datagram(socket_, std::as_bytes(std::span(&news, 1)), {}, Waiting::yes);
  }

  Workload& workload_;
  int socket_;
  Fd signals_;
  pid_t coordinator_;
  std::map<pid_t, Child> children_;
  std::uint32_t family_ = 0;
  bool has_lost_runner_ = false;
  Suspension suspension_;
};

// Otherwise a crash would take the task's last lines with it. An unbuffered stream has a buffer of one byte.
void flush_each_line() {
  static std::array<char, BUFSIZ> buffer;
  if (::__fbufsize(stdout) != 1) std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
}

void become_runner(Workload& workload, NewRunner runner, pid_t keeper) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != keeper) ::_exit(EXIT_FAILURE);
  set_blocked_signals(false);
  found_lineage({runner.request.family, runner.request.runner});
  flush_each_line();
  auto& slate = runner.slate.as<Slate>();
  slate.process = ::getpid();
  try {
    serve_batches(workload, std::move(runner.invitation), slate, static_cast<unsigned>(runner.request.slot),
                  runner.request.liveness);
  } catch (...) {
    die_of_exception("a runner");
  }
}

}  // namespace

void keep_runners(Workload& workload, Fd socket, pid_t coordinator) {
  set_blocked_signals(true);
  leave_terminal();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t keeper = ::getpid();
  std::optional<NewRunner> runner;
  try {
    runner = Keeper(workload, socket.get(), coordinator).serve();
  } catch (...) {
    end_descendants();
    die_of_exception("the keeper");
  }
  if (!runner) {
    // The socket closes last: that tells the coordinator that nothing is left.
    end_descendants();
    ::_exit(EXIT_SUCCESS);
  }
  socket.reset();
  become_runner(workload, std::move(*runner), keeper);
}

bool started_as_keeper() { return setting(keeper_variable).has_value(); }

void serve_as_keeper(Workload& workload) {
  const pid_t coordinator = std::stoi(setting(keeper_variable).value_or("0"));
  ::unsetenv(keeper_variable);
  keep_runners(workload, Fd(keeper_descriptor), coordinator);
}

void restore_default_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ}) std::signal(signal, SIG_DFL);
}

void kill_groups_of(const Slate& slate) {
  for (const pid_t group : {slate.process.load(), slate.task_group.load()}) {
    if (group > 1) ::kill(-group, SIGKILL);
  }
}

}  // namespace fanfold::detail

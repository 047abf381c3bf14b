#include "pool/runner/fork_server.hpp"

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

#include "base/settings.hpp"
#include "base/text.hpp"
#include "os/process.hpp"
#include "os/process_tag.hpp"
#include "os/shared_memory.hpp"
#include "os/socket.hpp"
#include "os/suspension.hpp"
#include "pool/runner/control_block.hpp"
#include "pool/runner/fork_server_protocol.hpp"
#include "pool/runner/runner.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration time_to_exit = 2s;
// The parent is polled, because the socket does not show that the coordinator is suspended, and stays open
// after the coordinator's death if a fork of the coordinator is alive.
constexpr int parent_check_ms = 100;

// Without a terminal, Ctrl-C and Ctrl-Z reach only the coordinator, and a task that reads from the terminal
// fails at once instead of being stopped.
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
  print_message(fmt::format("{} failed: {}", who, describe_current_exception()));
  ::_exit(EXIT_FAILURE);
}

struct NewRunner {
  ForkServerRequest request;
  Fd endpoint;
  Mapping control_block;
};

class ForkServer {
 public:
  ForkServer(Workload& workload, int socket, pid_t coordinator)
      : workload_(workload), socket_(socket), signals_(child_signals()), coordinator_(coordinator) {}

  /// Returns a value in each forked runner, and none when the fork server is done.
  std::optional<NewRunner> serve() {
    send_event({ForkServerEvent::Kind::ready});
    while (::getppid() == coordinator_) {
      std::array<pollfd, 2> watched{{{socket_, POLLIN, 0}, {signals_.get(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), parent_check_ms);
      suspension_.follow(coordinator_);
      reap();
      ForkServerRequest request;
      std::deque<Fd> files;
      const auto size =
          receive_datagram(socket_, std::as_writable_bytes(std::span(&request, 1)), files, Waiting::no);
      if (!size) continue;
      if (*size == 0) break;
      if (request.kind == ForkServerRequest::Kind::finish) {
        await_runners();
        break;
      }
      if (request.kind == ForkServerRequest::Kind::kill) {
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
    Mapping control_block;
  };

  std::optional<NewRunner> start(const ForkServerRequest& request, std::deque<Fd>& files) {
    family_ = request.family;
    Mapping control_block = Mapping::shared(files.at(1).get(), sizeof(ControlBlock));
    const pid_t child = workload_.fork();
    if (child == 0) return NewRunner{request, std::move(files.at(0)), std::move(control_block)};
    if (child < 0) {
      send_event({ForkServerEvent::Kind::not_started, request.runner, errno});
    } else {
      children_.emplace(child, Child{request.runner, std::move(control_block)});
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
    bool reaped_orphan = false;
    for (pid_t process = 0; (process = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      const auto child = children_.extract(process);
      if (!child) {
        reaped_orphan = true;
        continue;
      }
      has_lost_runner_ = true;
      kill_orphans();
      kill_groups_of(child.mapped().control_block.as<ControlBlock>());
      send_event({ForkServerEvent::Kind::ended, child.mapped().runner, status});
    }
    if (reaped_orphan && has_lost_runner_) kill_orphans();  // the orphan may have left children
  }

  // Kills the adopted orphans that descend from dead runners. A living runner may still need its orphans.
  void kill_orphans() const {
    for (const pid_t process : children_of(::getpid())) {
      if (children_.contains(process)) continue;
      const std::optional<ProcessTag> process_tag = process_tag_of(process);
      if (!process_tag || process_tag->family != family_) continue;
      const auto is_ancestor = [&](const auto& entry) { return entry.second.runner == process_tag->runner; };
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

  void send_event(const ForkServerEvent& event) const {
    send_datagram(socket_, std::as_bytes(std::span(&event, 1)), {}, Waiting::yes);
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

// With full buffering, a crash would lose the task's last lines. An unbuffered stream, whose buffer has one
// byte, is left as it is.
void flush_each_line() {
  static std::array<char, BUFSIZ> buffer;
  if (::__fbufsize(stdout) != 1) std::setvbuf(stdout, buffer.data(), _IOLBF, buffer.size());
}

void become_runner(Workload& workload, NewRunner runner, pid_t fork_server) {
  ::setpgid(0, 0);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != fork_server) ::_exit(EXIT_FAILURE);
  set_blocked_signals(false);
  set_process_tag({runner.request.family, runner.request.runner});
  flush_each_line();
  auto& control_block = runner.control_block.as<ControlBlock>();
  control_block.process = ::getpid();
  try {
    serve_batches(workload, std::move(runner.endpoint), control_block,
                  static_cast<unsigned>(runner.request.slot), runner.request.liveness);
  } catch (...) {
    die_of_exception("a runner");
  }
}

}  // namespace

void run_fork_server(Workload& workload, Fd socket, pid_t coordinator) {
  set_blocked_signals(true);
  leave_terminal();
  become_subreaper();
  const pid_t fork_server = ::getpid();
  std::optional<NewRunner> runner;
  try {
    runner = ForkServer(workload, socket.get(), coordinator).serve();
  } catch (...) {
    end_descendants();
    die_of_exception("the fork server");
  }
  if (!runner) {
    // The socket closes last: that tells the coordinator that nothing is left.
    end_descendants();
    ::_exit(EXIT_SUCCESS);
  }
  socket.reset();
  become_runner(workload, std::move(*runner), fork_server);
}

bool started_as_fork_server() { return setting(fork_server_variable).has_value(); }

void serve_as_fork_server(Workload& workload) {
  const pid_t coordinator = std::stoi(setting(fork_server_variable).value_or("0"));
  ::unsetenv(fork_server_variable);
  run_fork_server(workload, Fd(fork_server_descriptor), coordinator);
}

void restore_default_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ}) std::signal(signal, SIG_DFL);
}

void kill_groups_of(const ControlBlock& control_block) {
  for (const pid_t group : {control_block.process.load(), control_block.task_group.load()}) {
    if (group > 1) ::kill(-group, SIGKILL);
  }
}

}  // namespace fanfold::detail

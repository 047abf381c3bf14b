// A remote launcher may kill what it has started without warning. So that process only waits for a child in
// another process group, which does the work, and ends all descendants when its parent goes.
#include "launch/remote/node_daemon.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "launch/remote/node_loop.hpp"
#include "os/network.hpp"
#include "os/process.hpp"
#include "os/subprocess.hpp"

namespace fanfold::detail {
namespace {

/// False once the launcher has gone, or has been silent for too long.
bool await_launcher(Channel& channel) {
  const Duration liveness = std::max<Duration>(liveness_period(), 10s);
  Poller poller(liveness);
  channel.watch(poller, liveness);
  poller.wait();
  channel.serve(poller);
  return !channel.is_closed() && channel.silence() < liveness;
}

struct DaemonSession {
  Channel channel;
  NodeDaemonConfig terms;
};

std::optional<DaemonSession> greet(BufferedStream buffered_stream, const NodeDaemonHello& hello) {
  Channel channel(std::move(buffered_stream));
  channel.send(MessageType::hello, node_daemon_protocol, hello);
  while (await_launcher(channel)) {
    while (std::optional<PacketReader> message = channel.next()) {
      const auto word = message->get<MessageType>();
      if (word == MessageType::dismiss) return std::nullopt;
      if (word == MessageType::terms)
        return DaemonSession{std::move(channel), NodeDaemonConfig::read(*message)};
    }
  }
  return std::nullopt;
}

// Some of the launcher's addresses lead nowhere from here, and some to another machine, which lacks the key.
DaemonSession call_back(const ConnectInfo& connect_info) {
  const std::int64_t rank = number_setting(connect_info.rank_variable.c_str()).value_or(-1);
  std::vector<std::string> addresses = connect_info.addresses;
  if (connect_info.host == host_name()) addresses.insert(addresses.begin(), "127.0.0.1");
  for (const Duration timeout : {Duration(250ms), Duration(1500ms), Duration(8s)}) {
    for (const std::string& address : addresses) {
      Fd socket = start_connecting(address, connect_info.port);
      if (!socket) continue;
      Poller poller(timeout);
      poller.watch(socket.get(), POLLOUT);
      poller.wait();
      if (!poller.is_ready(socket.get())) continue;
      BufferedStream buffered_stream(std::move(socket));
      buffered_stream.secure(BufferedStream::Side::caller, connect_info.key);
      if (auto session = greet(std::move(buffered_stream), {host_name(), rank, address}))
        return std::move(*session);
    }
  }
  throw Error(fmt::format("{} cannot reach the launcher on {}, at port {} of {}", host_name(),
                          connect_info.host, connect_info.port,
                          addresses.empty() ? "no address" : listed(addresses)));
}

std::optional<DaemonSession> engage() {
  if (const std::optional<std::string> connect_info = setting(ConnectInfo::variable))
    return call_back(ConnectInfo::decode(*connect_info));
  const auto copy_of = [](int stream) {
    return checked_fd(::fcntl(stream, F_DUPFD_CLOEXEC, 3), "talk to the launcher");
  };
  const std::string connection = setting("SSH_CONNECTION").value_or("");
  return greet({copy_of(STDIN_FILENO), copy_of(STDOUT_FILENO)},
               {host_name(), -1, connection.substr(0, connection.find(' '))});
}

int work(Fd parent) {
  ::setpgid(0, 0);
  std::optional<DaemonSession> session = engage();
  if (!session) return 0;
  Channel& channel = session->channel;
  const int status = run_node_loop(channel, session->terms, std::move(parent));
  // To close a socket with unread data in it would discard what is still on its way out.
  channel.send(MessageType::leave_message);
  while (await_launcher(channel)) {
    while (channel.next()) {
    }
  }
  return status;
}

}  // namespace

int run_node_daemon() {
  if (::isatty(STDIN_FILENO) != 0 && !setting(ConnectInfo::variable))
    throw InvalidInput("a node daemon is started by `fanfold launch`, on the hosts of a job");
  become_subreaper();
  std::signal(SIGCHLD, SIG_DFL);
  std::pair<Fd, Fd> lifeline = make_pipe();
  const pid_t child = fork_child("ff-node-daemon", [&] {
    lifeline.second.reset();
    return work(std::move(lifeline.first));
  });
  // Slurm signals all of a step's processes itself, with warnings too, and kills them when their time is
  // over.
  for (const int signal : {SIGUSR1, SIGUSR2}) std::signal(signal, SIG_IGN);
  if (ConnectInfo::decode(setting(ConnectInfo::variable).value_or("")).rank_variable == "SLURM_PROCID")
    std::signal(SIGTERM, SIG_IGN);
  const int status = wait_for_child(child);
  end_descendants();
  if (!WIFEXITED(status) || WEXITSTATUS(status) == signal_status(SIGKILL)) std::raise(SIGKILL);
  return WEXITSTATUS(status);
}

}  // namespace fanfold::detail

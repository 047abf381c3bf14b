#pragma once

#include <deque>
#include <list>

#include "launch/output.hpp"
#include "launch/remote/channel.hpp"
#include "launch/remote/remote_launcher.hpp"
#include "os/process_tree.hpp"

namespace fanfold::detail {

/// The remote launchers of one group, and the channels to their node daemons, from the first start to the
/// last exit.
class DaemonSet {
 public:
  struct RunningRemoteLauncher {
    const RemoteLauncher* remote_launcher = nullptr;
    pid_t pid = 0;
    PipeReader printed;
    Output::ProcessId output = 0;
    std::optional<int> wait_status;
    std::string last_errors;

    /// Such as "srun exited with status 1".
    std::string describe_end() const;
  };

  struct NodeDaemon {
    RunningRemoteLauncher* remote_launcher = nullptr;
    std::optional<Channel> channel;
    std::optional<NodeDaemonHello> hello;
    bool is_ready = false;
    bool has_gone = false;
    bool fell_silent = false;
  };

  /// Gets the messages in which a node daemon reports on its processes. The last message of every node daemon
  /// is `leave`, also if it died or fell silent.
  using OnMessage = FunctionRef<void(std::size_t node_daemon, MessageType type, PacketReader& fields)>;

  DaemonSet(const Plan& plan, const std::vector<RemoteLauncher>& remote_launchers, ProcessTree& process_tree,
            Output& output);

  void watch(Poller& poller);
  void serve(const Poller& poller, OnMessage on_message);
  /// Throws what keeps the job from starting, if anything does.
  void check();
  bool is_ready() const { return ready_ == node_daemons_.size(); }

  const std::deque<NodeDaemon>& node_daemons() const { return node_daemons_; }
  std::size_t node_daemon_of(unsigned rank) const { return node_daemon_by_rank_[rank]; }
  Duration liveness() const { return terms_.liveness; }

  template <class... Fields>
  void tell(std::size_t node_daemon, MessageType word, const Fields&... fields) {
    if (std::optional<Channel>& channel = node_daemons_[node_daemon].channel) channel->send(word, fields...);
  }
  template <class... Fields>
  void tell_all(MessageType word, const Fields&... fields) {
    for (std::size_t node_daemon = 0; node_daemon < node_daemons_.size(); ++node_daemon)
      tell(node_daemon, word, fields...);
  }

  /// What remote launchers print from now on is their complaint about an end that the launcher has chosen.
  void hush() { is_hushed_ = true; }
  void dismiss();
  bool is_dismissing() const;

 private:
  void start_remote_launcher(const RemoteLauncher& remote_launcher);
  void admit_callers(const Poller& poller);
  void take_hello(NodeDaemon& node_daemon, NodeDaemonHello hello);
  std::optional<NodeDaemonHello> read_hello(PacketReader& message);
  void hear(std::size_t position, const Poller& poller, OnMessage on_message);
  void serve_remote_launchers(const Poller& poller);
  void pass_on(const RunningRemoteLauncher& running, std::string_view printed);
  [[noreturn]] void throw_missing(const RunningRemoteLauncher& running,
                                  const std::string& what_happened) const;

  const Plan& plan_;
  ProcessTree& process_tree_;
  Output& output_;
  NodeDaemonConfig terms_;
  std::deque<RunningRemoteLauncher> remote_launchers_;
  std::deque<NodeDaemon> node_daemons_;
  std::vector<std::size_t> node_daemon_by_rank_;
  std::size_t ready_ = 0;
  Stopwatch since_progress_;
  std::optional<std::string> refusal_;

  Fd listener_;
  std::string key_;
  /// Those that have not said who they are, the oldest first.
  std::list<Channel> callers_;

  bool is_hushed_ = false;
  /// When remote launchers that are still there get SIGTERM, after the dismissal.
  std::optional<TimePoint> remote_launchers_due_;
};

}  // namespace fanfold::detail

#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "pool/cluster/agent_core.hpp"
#include "pool/cluster/staging_client.hpp"

namespace fanfold::detail {

/// What a host brings to a pool.
struct HostConfig {
  /// This host's counterpart of the coordinator's fork server. Throws `InvalidInput` if it has none.
  std::function<ExecutedForkServer(const ExecutedForkServer&)> find_fork_server;
  /// Overrides the pool's number of workers per host.
  std::optional<unsigned> workers;
  /// As in `PoolSpec`.
  bool is_away = true;
};

/// Serves one pool on one host, from a thread of its own: it starts a `LocalPool`, fetches code and files,
/// and leaves the rest to a `AgentCore`.
class Agent {
 public:
  /// `reply` takes a frame to the coordinator.
  Agent(PoolNumber pool, AgentConfig config, HostConfig host_config, std::function<void(Packet)> reply);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  /// Kills the tasks that are running.
  ~Agent();

  void take(Packet frame);
  /// Returns the tasks that have not started, and ends once the rest are reported.
  void retire();
  bool has_ended() const { return has_ended_; }

  struct Fault {
    /// `unfit` or `broken`.
    FrameKind kind;
    std::string reason;
  };
  /// After the end.
  const std::optional<Fault>& fault() const { return fault_; }

 private:
  void run(AgentConfig config);
  PoolSpec pool_spec(AgentConfig config) const;
  void serve(Coordinator& pool, LocalScheduler& scheduler);
  void report_while_waiting(AgentCore& agent_core, TimePoint deadline);
  std::optional<std::vector<Blob>> fetch(AgentCore& agent_core, const std::vector<BlobChunk>& chunks);
  std::deque<Packet> take_frames();
  void handle_frame(Coordinator& pool, AgentCore& agent_core, Packet frame);

  const PoolNumber pool_;
  const HostConfig host_config_;
  const std::function<void(Packet)> reply_;
  /// Wakes the thread for frames too.
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();

  std::mutex mutex_;
  std::deque<Packet> frames_;
  /// The answer to a `want`, which overtakes the other frames.
  std::optional<Packet> chunks_;
  std::atomic<bool> is_closing_{false};
  std::atomic<bool> is_retiring_{false};
  std::atomic<bool> has_ended_{false};

  // The thread's own.
  std::unique_ptr<StagingClient> staging_client_;
  std::optional<Fault> fault_;
  std::thread thread_;
};

}  // namespace fanfold::detail

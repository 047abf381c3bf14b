// The end of a pool's wire in a `fanfold worker` or an MPI rank. It runs an `Agent` for each of the
// coordinator's pools, and routes frames to them.
#pragma once

#include "pool/cluster/agent.hpp"
#include "pool/cluster/pool_listener.hpp"

namespace fanfold::detail {

class WorkerNode final : private PoolListener {
 public:
  WorkerNode(std::shared_ptr<Wire> wire, HostConfig host_config);
  WorkerNode(const WorkerNode&) = delete;
  WorkerNode& operator=(const WorkerNode&) = delete;
  /// Kills the tasks that are running, and leaves the wire.
  ~WorkerNode();

  struct ExitReason {
    enum class Cause : std::uint8_t { dismissed, retired, lost };
    Cause cause;
    /// Set if the cause is `lost`.
    std::string reason;
  };
  /// Waits briefly, and returns a reason if the node should exit. Calls `on_fault` for each agent that has
  /// failed since the last call.
  std::optional<ExitReason> wait(FunctionRef<void(const Agent::Fault&)> on_fault);
  /// As `Agent::retire`.
  void retire();

 private:
  void on_joined(MemberId member, ByteView hello) override;
  void on_frame(MemberId from, Packet frame) override;
  void on_departed(MemberId member, Presence how) override;
  void on_lost(const std::string& reason) override;
  void set_exit_reason(ExitReason exit_reason);

  const std::shared_ptr<Wire> wire_;
  const HostConfig host_config_;
  std::mutex mutex_;
  std::condition_variable exit_decided_;
  std::map<PoolNumber, std::unique_ptr<Agent>> agents_;
  std::optional<ExitReason> exit_reason_;
  bool is_retiring_ = false;
  /// Known once the wire has started.
  bool has_met_coordinator_ = false;
};

}  // namespace fanfold::detail

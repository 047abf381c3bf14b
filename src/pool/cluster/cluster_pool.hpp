#pragma once

#include "pool/cluster/agent.hpp"
#include "pool/cluster/cluster_scheduler.hpp"

namespace fanfold::detail {

/// A pool across hosts: the `ClusterScheduler` with its lock and its thread. Only that thread sends, and it
/// holds no lock meanwhile.
class ClusterPool final : public PoolService {
 public:
  ClusterPool(const AgentConfig& config, std::unique_ptr<Gateway> gateway,
              std::shared_ptr<HostEventQueue> event_queue, LogSink log_sink);
  ClusterPool(const ClusterPool&) = delete;
  ClusterPool& operator=(const ClusterPool&) = delete;
  ~ClusterPool() override { ClusterPool::close(); }

  unsigned workers() override { return workers_; }
  std::vector<WorkerReport> report_workers() override;
  void share_code(const SharedBlobs& code) override;
  void share_data(const SharedBlobs& changes) override;
  JobId open(JobSpec spec) override;
  void push(JobId job, Range range, const ItemBlock& block, Index first, FlushPolicy flush_policy) override;
  ItemDemand wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) override;
  void complete(JobId job) override;
  void resume(JobId job) override;
  void stop(JobId job, Coordinator::Running running) override;
  bool withdraw(JobId job, Index index) override;
  bool has_started(JobId job, Index index) override;
  bool wait_until_idle(TimePoint deadline) override;
  void close() override;

 private:
  template <class Change>
  void apply(Change change);
  template <class Change>
  void request(Change change);
  void break_down(const std::string& reason);
  void serve();
  void send(ClusterScheduler::Output output);

  const std::shared_ptr<HostEventQueue> event_queue_;
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<Agent> own_agent_;
  std::atomic<unsigned> workers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  ClusterScheduler scheduler_;
  std::optional<std::string> breakage_;
  std::mutex closing_;
  std::thread thread_;
};

}  // namespace fanfold::detail

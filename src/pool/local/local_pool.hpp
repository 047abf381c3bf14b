#pragma once

#include <thread>

#include "pool/local/local_scheduler.hpp"
#include "pool/local/runner_supervisor.hpp"
#include "pool/pool_service.hpp"
#include "pool/workshop.hpp"

namespace fanfold::detail {

/// The runners of one host: the local scheduler with its lock and its thread.
class LocalPool final : public PoolService, public Workshop {
 public:
  LocalPool(const PoolSpec& spec, const PoolSize& size, Duration liveness);
  LocalPool(const LocalPool&) = delete;
  LocalPool& operator=(const LocalPool&) = delete;
  ~LocalPool() override { LocalPool::close(); }

  unsigned workers() override { return size_.workers; }
  std::vector<WorkerReport> report_workers() override;
  void share_code(const SharedBlobs& code) override;
  void share_data(const SharedBlobs& changes) override { share_code(changes); }
  JobId open(JobSpec spec) override;
  void push(JobId job, Range range, const ItemBlock& block, Index first, FlushPolicy flush_policy) override;
  ItemDemand wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) override;
  void complete(JobId job) override;
  void resume(JobId job) override;
  void stop(JobId job, Coordinator::Running running) override;
  bool withdraw(JobId job, Index index) override;
  bool has_started(JobId job, Index index) override;
  std::optional<Outcome> await(JobId job, Index index, Duration timeout) override;
  bool wait_until_idle(TimePoint deadline) override;
  void close() override;

  // For an agent.
  /// Whether a runner has started. Throws `PoolBroken` if the pool is.
  bool is_ready();
  /// Whether it broke since this host lacks what a job needs.
  bool is_unfit();
  Index lookahead(JobId job) override;
  std::vector<Range> take_back(JobId job, Index max_count) override;

 private:
  template <class Change>
  void guarded(Change change);
  template <class Change>
  void apply(Change change);
  void serve();
  void break_down(const std::string& reason);

  const PoolSize size_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// Given up with its descriptors once the pool is broken. The board then has no job to use it for.
  std::optional<ShmRunnerIpc> ipc_;
  RunnerSupervisor runner_set_;
  LocalScheduler scheduler_;
  std::optional<std::string> breakage_;
  /// Whether the thread sleeps for long, having found nothing to watch.
  bool dormant_ = false;
  std::mutex closing_;
  std::thread thread_;
};

}  // namespace fanfold::detail

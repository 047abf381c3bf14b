#pragma once

#include "pool/coordinator.hpp"

namespace fanfold::detail {

/// What stands behind a `Coordinator`, which describes these calls.
class PoolService {
 public:
  virtual ~PoolService() = default;

  virtual unsigned workers() = 0;
  virtual std::vector<WorkerReport> report_workers() = 0;
  virtual void share_code(const SharedBlobs& code) = 0;
  virtual void share_data(const SharedBlobs& changes) = 0;
  virtual JobId open(JobSpec spec) = 0;
  virtual void push(JobId job, Range range, const ItemBlock& block, Index first,
                    FlushPolicy flush_policy) = 0;
  virtual ItemDemand wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) = 0;
  virtual void complete(JobId job) = 0;
  virtual void resume(JobId job) = 0;
  virtual void stop(JobId job, Coordinator::Running running) = 0;
  virtual bool withdraw(JobId job, Index index) = 0;
  virtual bool has_started(JobId job, Index index) = 0;
  virtual std::optional<Outcome> await(JobId /*job*/, Index /*index*/, Duration /*timeout*/) {
    return std::nullopt;
  }
  virtual bool wait_until_idle(TimePoint deadline) = 0;
  virtual void close() = 0;
};

/// How long `FlushPolicy::gather` lets a task wait.
inline constexpr Duration gathering_time = 1ms;
/// Once a job's items take this much, it draws only one ahead for each runner.
inline constexpr std::size_t max_item_bytes = 24U << 20U;

}  // namespace fanfold::detail

#include "pool/local/local_pool.hpp"

#include <sched.h>

#include "os/process.hpp"

namespace fanfold::detail {

LocalPool::LocalPool(const PoolSpec& spec, const PoolSize& size, Duration liveness)
    : size_(size),
      ipc_(std::in_place, liveness),
      runner_set_(spec, size, liveness, *ipc_),
      scheduler_(*ipc_, runner_set_, size.workers, real_time, spec.log_sink),
      thread_(start_thread("ff-coordinator", [this] { serve(); })) {}

// Changes the local scheduler, whose lock is held. An exception leaves it in doubt, so it breaks the pool.
template <class Change>
void LocalPool::guarded(Change change) {
  if (breakage_) return;
  try {
    change();
  } catch (...) {
    break_down(describe_current_exception());
  }
  changed_.notify_all();
}

template <class Change>
void LocalPool::apply(Change change) {
  const std::lock_guard lock(mutex_);
  guarded(change);
}

void LocalPool::serve() {
  std::unique_lock lock(mutex_);
  while (!breakage_) {
    guarded([&] {
      const TimePoint next = scheduler_.tend();
      changed_.notify_all();
      dormant_ = !scheduler_.has_jobs();
      ipc_->wait(lock, dormant_ ? Clock::now() + 1s : next);
      dormant_ = false;
    });
  }
  lock.unlock();  // nobody else touches the runner set of a broken pool
  runner_set_.disband();
  ipc_.reset();
}

void LocalPool::break_down(const std::string& reason) {
  breakage_ = reason;
  scheduler_.abandon_jobs(reason);
  ipc_->wake();
  changed_.notify_all();
}

void LocalPool::close() {
  const std::lock_guard closing(closing_);
  {
    const std::lock_guard lock(mutex_);
    if (!breakage_) break_down("the pool has been shut down");
  }
  if (thread_.joinable()) thread_.join();
}

std::vector<WorkerReport> LocalPool::report_workers() {
  const std::lock_guard lock(mutex_);
  return breakage_ ? std::vector<WorkerReport>() : scheduler_.report_workers();
}

void LocalPool::share_code(const SharedBlobs& code) {
  apply([&] { runner_set_.share_code(code); });
}

JobId LocalPool::open(JobSpec spec) {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  if (std::exchange(dormant_, false)) ipc_->wake();
  return scheduler_.open(std::move(spec));
}

void LocalPool::push(JobId job, Range range, const ItemBlock& block, Index first, FlushPolicy flush_policy) {
  apply([&] { scheduler_.push(job, range, block, first, flush_policy); });
}

ItemDemand LocalPool::wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  ItemDemand item_demand = ItemDemand::later;
  changed_.wait_until(lock, deadline, [&] {
    return (item_demand = scheduler_.item_demand(job, ahead_bytes)) != ItemDemand::later;
  });
  return item_demand;
}

void LocalPool::complete(JobId job) {
  apply([&] { scheduler_.complete(job); });
}

void LocalPool::resume(JobId job) {
  apply([&] { scheduler_.resume(job); });
}

void LocalPool::stop(JobId job, Coordinator::Running running) {
  apply([&] { scheduler_.stop(job, running); });
}

bool LocalPool::withdraw(JobId job, Index index) {
  bool withdrawn = false;
  apply([&] { withdrawn = scheduler_.withdraw(job, index); });
  return withdrawn;
}

bool LocalPool::has_started(JobId job, Index index) {
  const std::lock_guard lock(mutex_);
  return scheduler_.has_started(job, index);
}

std::optional<Outcome> LocalPool::await(JobId job, Index index, Duration timeout) {
  std::unique_lock lock(mutex_);
  if (breakage_ || scheduler_.interception != nullptr) return std::nullopt;
  LocalScheduler::Interception wanted{job, index, std::nullopt};
  scheduler_.interception = &wanted;
  ipc_->set_polling(true);
  const TimePoint deadline = Clock::now() + timeout;
  const auto poll = [&] { guarded([&] { scheduler_.poll(); }); };
  for (poll(); !wanted.outcome && !breakage_ && Clock::now() < deadline; poll()) {
    lock.unlock();
    ::sched_yield();
    lock.lock();
  }
  guarded([&] { ipc_->set_polling(false); });
  poll();
  scheduler_.interception = nullptr;
  return std::move(wanted.outcome);
}

bool LocalPool::wait_until_idle(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return !scheduler_.has_jobs(); });
}

bool LocalPool::is_ready() {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  return scheduler_.has_had_runners();
}

bool LocalPool::is_unfit() {
  const std::lock_guard lock(mutex_);
  return scheduler_.is_unfit();
}

Index LocalPool::lookahead(JobId job) {
  const std::lock_guard lock(mutex_);
  return scheduler_.lookahead(job);
}

std::vector<Range> LocalPool::take_back(JobId job, Index max_count) {
  std::vector<Range> taken;
  apply([&] { taken = scheduler_.take_back(job, max_count); });
  return taken;
}

}  // namespace fanfold::detail

#include "map/local_pool.hpp"

#include <sched.h>

#include "base/process.hpp"

namespace fanfold::detail {

LocalPool::LocalPool(const PoolSpec& spec, const PoolSize& size, Duration liveness)
    : size_(size),
      engine_(std::in_place, liveness),
      crew_(spec, size, liveness, *engine_),
      board_(*engine_, crew_, size.workers, real_time, spec.log_sink),
      thread_(start_thread("ff-coordinator", [this] { serve(); })) {}

// Changes the switchboard, whose lock is held. An exception leaves it in doubt, so it breaks the pool.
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
      const TimePoint next = board_.tend();
      changed_.notify_all();
      dormant_ = !board_.has_jobs();
      engine_->wait(lock, dormant_ ? Clock::now() + 1s : next);
      dormant_ = false;
    });
  }
  lock.unlock();  // nobody else touches the crew of a broken pool
  crew_.disband();
  engine_.reset();
}

void LocalPool::break_down(const std::string& reason) {
  breakage_ = reason;
  board_.abandon_jobs(reason);
  engine_->wake();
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
  return breakage_ ? std::vector<WorkerReport>() : board_.report_workers();
}

void LocalPool::stock(const Stock& code) {
  apply([&] { crew_.stock(code); });
}

JobId LocalPool::open(JobSpec spec) {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  if (std::exchange(dormant_, false)) engine_->wake();
  return board_.open(std::move(spec));
}

void LocalPool::push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) {
  apply([&] { board_.push(job, range, block, first, haste); });
}

Appetite LocalPool::wait_for_appetite(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  Appetite appetite = Appetite::later;
  changed_.wait_until(lock, deadline,
                      [&] { return (appetite = board_.appetite(job, ahead_bytes)) != Appetite::later; });
  return appetite;
}

void LocalPool::complete(JobId job) {
  apply([&] { board_.complete(job); });
}

void LocalPool::resume(JobId job) {
  apply([&] { board_.resume(job); });
}

void LocalPool::stop(JobId job, Coordinator::Running running) {
  apply([&] { board_.stop(job, running); });
}

bool LocalPool::withdraw(JobId job, Index index) {
  bool withdrawn = false;
  apply([&] { withdrawn = board_.withdraw(job, index); });
  return withdrawn;
}

bool LocalPool::has_started(JobId job, Index index) {
  const std::lock_guard lock(mutex_);
  return board_.has_started(job, index);
}

std::optional<Outcome> LocalPool::await(JobId job, Index index, Duration patience) {
  std::unique_lock lock(mutex_);
  if (breakage_ || board_.interception != nullptr) return std::nullopt;
  Switchboard::Interception wanted{job, index, std::nullopt};
  board_.interception = &wanted;
  engine_->set_polling(true);
  const TimePoint deadline = Clock::now() + patience;
  const auto poll = [&] { guarded([&] { board_.poll(); }); };
  for (poll(); !wanted.outcome && !breakage_ && Clock::now() < deadline; poll()) {
    lock.unlock();
    ::sched_yield();
    lock.lock();
  }
  guarded([&] { engine_->set_polling(false); });
  poll();
  board_.interception = nullptr;
  return std::move(wanted.outcome);
}

bool LocalPool::wait_until_idle(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return !board_.has_jobs(); });
}

bool LocalPool::is_ready() {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  return board_.has_had_runners();
}

bool LocalPool::is_unfit() {
  const std::lock_guard lock(mutex_);
  return board_.is_unfit();
}

Index LocalPool::lookahead(JobId job) {
  const std::lock_guard lock(mutex_);
  return board_.lookahead(job);
}

std::vector<Range> LocalPool::take_back(JobId job, Index most) {
  std::vector<Range> taken;
  apply([&] { taken = board_.take_back(job, most); });
  return taken;
}

}  // namespace fanfold::detail

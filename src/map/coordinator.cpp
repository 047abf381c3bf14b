#include "map/coordinator.hpp"

#include <sched.h>

#include "base/process.hpp"
#include "base/settings.hpp"
#include "map/keeper.hpp"
#include "map/switchboard.hpp"

namespace fanfold::detail {

// The switchboard with its lock and its thread.
class Coordinator::Service {
 public:
  Service(const PoolSpec& spec, PoolSize pool_size, Duration liveness)
      : size(pool_size),
        engine(std::in_place, liveness),
        board(spec, size, liveness, *engine),
        thread_(start_thread("ff-coordinator", [this] { serve(); })) {}
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() { close(); }

  /// Changes the switchboard, whose lock is held. An exception leaves it in doubt, so it breaks the pool.
  template <class Change>
  void guarded(Change change) {
    if (breakage) return;
    try {
      change();
    } catch (...) {
      break_down(describe_current_exception());
    }
    changed.notify_all();
  }

  template <class Change>
  void apply(Change change) {
    const std::lock_guard lock(mutex);
    guarded(change);
  }

  void close() {
    const std::lock_guard closing(closing_);
    {
      const std::lock_guard lock(mutex);
      if (!breakage) break_down("the pool has been shut down");
    }
    if (thread_.joinable()) thread_.join();
  }

  const PoolSize size;
  std::mutex mutex;
  std::condition_variable changed;
  /// Given up with its descriptors once the pool is broken. The board then has no job to use it for.
  std::optional<ShmEngine> engine;
  Switchboard board;
  std::optional<std::string> breakage;
  /// Whether the thread sleeps for long, having found nothing to watch.
  bool dormant = false;

 private:
  void serve() {
    std::unique_lock lock(mutex);
    while (!breakage) {
      guarded([&] {
        const TimePoint next = board.tend();
        changed.notify_all();
        dormant = !board.has_jobs();
        engine->wait(lock, dormant ? Clock::now() + 1s : next);
        dormant = false;
      });
    }
    lock.unlock();  // nobody else touches the crew of a broken pool
    board.disband();
    engine.reset();
  }

  void break_down(const std::string& reason) {
    breakage = reason;
    board.abandon_jobs(reason);
    engine->wake();
    changed.notify_all();
  }

  std::mutex closing_;
  std::thread thread_;
};

Coordinator::Coordinator(const PoolSpec& spec) : generation_(fork_generation()) {
  if (started_as_keeper()) {
    throw PoolBroken("this program was started to serve a pool: its main must call fanfold::init first");
  }
  service_ = std::make_unique<Service>(spec, check_pool(spec), liveness_period());
}

// A fork has neither the thread nor the right to end the runners.
Coordinator::~Coordinator() {
  if (is_inherited()) static_cast<void>(service_.release());
}

bool Coordinator::is_inherited() const { return fork_generation() != generation_; }

void Coordinator::check_not_inherited() const {
  if (is_inherited())
    throw PoolBroken("this pool belongs to the parent process; make a new one after a fork");
}

Coordinator::Service& Coordinator::service() const {
  check_not_inherited();
  return *service_;
}

unsigned Coordinator::workers() const { return service_->size.workers; }

JobId Coordinator::open(JobSpec spec) {
  Service& pool = service();
  const std::lock_guard lock(pool.mutex);
  if (pool.breakage) throw PoolBroken(*pool.breakage);
  if (std::exchange(pool.dormant, false)) pool.engine->wake();
  return pool.board.open(std::move(spec));
}

void Coordinator::push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) {
  service().apply([&] { service_->board.push(job, range, block, first, haste); });
}

Appetite Coordinator::wait_for_appetite(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  Service& pool = service();
  std::unique_lock lock(pool.mutex);
  Appetite appetite = Appetite::later;
  pool.changed.wait_until(
      lock, deadline, [&] { return (appetite = pool.board.appetite(job, ahead_bytes)) != Appetite::later; });
  return appetite;
}

void Coordinator::complete(JobId job) {
  service().apply([&] { service_->board.complete(job); });
}

void Coordinator::resume(JobId job) {
  service().apply([&] { service_->board.resume(job); });
}

void Coordinator::stop(JobId job, Running running) {
  service().apply([&] { service_->board.stop(job, running); });
}

bool Coordinator::withdraw(JobId job, Index index) {
  bool withdrawn = false;
  service().apply([&] { withdrawn = service_->board.withdraw(job, index); });
  return withdrawn;
}

bool Coordinator::has_started(JobId job, Index index) {
  Service& pool = service();
  const std::lock_guard lock(pool.mutex);
  return pool.board.has_started(job, index);
}

std::optional<Outcome> Coordinator::await(JobId job, Index index, Duration patience) {
  Service& pool = service();
  std::unique_lock lock(pool.mutex);
  if (pool.breakage || pool.board.interception != nullptr) return std::nullopt;
  Switchboard::Interception wanted{job, index, std::nullopt};
  pool.board.interception = &wanted;
  pool.engine->set_polling(true);
  const TimePoint deadline = Clock::now() + patience;
  const auto poll = [&] { pool.guarded([&] { pool.board.poll(); }); };
  for (poll(); !wanted.outcome && !pool.breakage && Clock::now() < deadline; poll()) {
    lock.unlock();
    ::sched_yield();
    lock.lock();
  }
  pool.guarded([&] { pool.engine->set_polling(false); });
  poll();
  pool.board.interception = nullptr;
  return std::move(wanted.outcome);
}

bool Coordinator::wait_until_idle(TimePoint deadline) {
  Service& pool = service();
  std::unique_lock lock(pool.mutex);
  return pool.changed.wait_until(lock, deadline, [&] { return !pool.board.has_jobs(); });
}

void Coordinator::close() {
  if (!is_inherited()) service_->close();
}

}  // namespace fanfold::detail

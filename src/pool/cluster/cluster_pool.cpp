#include "pool/cluster/cluster_pool.hpp"

#include "base/text.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

std::unique_ptr<Agent> start_own_agent(AgentConfig config, const Gateway::Plan& plan,
                                       HostEventQueue& event_queue) {
  if (plan.own_workers == 0) return nullptr;
  config.devices = plan.own_devices;
  HostConfig host_config{[](const ExecutedForkServer& fork_server) { return fork_server; }, plan.own_workers,
                         false};
  return std::make_unique<Agent>(plan.pool, std::move(config), std::move(host_config),
                                 [&event_queue](Packet frame) {
                                   event_queue.put(HostEventQueue::HostMessage{own_host, std::move(frame)});
                                 });
}

}  // namespace

ClusterPool::ClusterPool(const AgentConfig& config, std::unique_ptr<Gateway> gateway,
                         std::shared_ptr<HostEventQueue> event_queue, LogSink log_sink)
    : event_queue_(std::move(event_queue)),
      gateway_(std::move(gateway)),
      own_agent_(start_own_agent(config, gateway_->plan(), *event_queue_)),
      workers_(gateway_->plan().workers),
      scheduler_(config, gateway_->plan(), real_time, std::move(log_sink)),
      thread_(start_thread("ff-pool", [this] { serve(); })) {}

// An exception leaves the board in doubt, so it breaks the pool.
template <class Change>
void ClusterPool::apply(Change change) {
  const std::lock_guard lock(mutex_);
  if (breakage_) return;
  try {
    change();
  } catch (...) {
    break_down(describe_current_exception());
  }
  changed_.notify_all();
}

template <class Change>
void ClusterPool::request(Change change) {
  apply(change);
  event_queue_->wake();
}

void ClusterPool::break_down(const std::string& reason) {
  breakage_ = reason;
  scheduler_.abandon(reason);
  event_queue_->wake();
}

void ClusterPool::serve() {
  const unsigned planned = workers_;
  TimePoint next;
  for (bool is_broken = false; !is_broken;) {
    std::deque<HostEventQueue::HostEvent> news = event_queue_->take(next);
    apply([&] {
      for (; !news.empty(); news.pop_front()) scheduler_.hear(std::move(news.front()));
      next = scheduler_.tend();
      workers_ = std::max(planned, scheduler_.dispatcher().runners());
    });
    std::unique_lock lock(mutex_);
    is_broken = breakage_.has_value();
    ClusterScheduler::Output output = scheduler_.take_output();
    lock.unlock();
    try {
      send(std::move(output));
    } catch (...) {
      apply([] { throw; });
    }
  }
  own_agent_.reset();
  gateway_.reset();
}

void ClusterPool::send(ClusterScheduler::Output output) {
  for (auto& [host, frame] : output.frames) {
    host == own_host ? own_agent_->take(std::move(frame)) : gateway_->send(host, std::exchange(frame, {}));
  }
  for (const std::string& warning : output.warnings) print_message("warning: " + warning);
}

void ClusterPool::close() {
  const std::lock_guard closing(closing_);
  apply([this] { break_down("the pool has been shut down"); });
  if (thread_.joinable()) thread_.join();
}

std::vector<WorkerReport> ClusterPool::report_workers() {
  const std::lock_guard lock(mutex_);
  return breakage_ ? std::vector<WorkerReport>() : scheduler_.report_workers();
}

void ClusterPool::share_code(const SharedBlobs& code) {
  apply([&] { scheduler_.share_code(code); });
}

void ClusterPool::share_data(const SharedBlobs& changes) {
  request([&] { scheduler_.share_data(changes); });
}

JobId ClusterPool::open(JobSpec spec) {
  const std::lock_guard lock(mutex_);
  if (breakage_) throw PoolBroken(*breakage_);
  return scheduler_.open(std::move(spec));
}

void ClusterPool::push(JobId job, Range range, const ItemBlock& block, Index first,
                       FlushPolicy flush_policy) {
  request([&] { scheduler_.push(job, range, block, first, flush_policy); });
}

ItemDemand ClusterPool::wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline) {
  std::unique_lock lock(mutex_);
  ItemDemand item_demand = ItemDemand::later;
  changed_.wait_until(lock, deadline, [&] {
    return (item_demand = scheduler_.item_demand(job, ahead_bytes)) != ItemDemand::later;
  });
  return item_demand;
}

void ClusterPool::complete(JobId job) {
  request([&] { scheduler_.dispatcher().complete(job); });
}

void ClusterPool::resume(JobId job) {
  request([&] { scheduler_.dispatcher().set_paused(job, false); });
}

void ClusterPool::stop(JobId job, Coordinator::Running running) {
  request([&] { scheduler_.dispatcher().stop(job, running == Coordinator::Running::kill); });
}

bool ClusterPool::withdraw(JobId job, Index index) {
  bool withdrawn = false;
  request([&] { withdrawn = scheduler_.withdraw(job, index); });
  return withdrawn;
}

bool ClusterPool::has_started(JobId job, Index index) {
  const std::lock_guard lock(mutex_);
  return !scheduler_.dispatcher().is_waiting(job, index);
}

bool ClusterPool::wait_until_idle(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return !scheduler_.has_jobs(); });
}

}  // namespace fanfold::detail

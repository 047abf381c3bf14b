#include "pool/local/dispatcher.hpp"

#include <utility>

#include "base/text.hpp"

namespace fanfold::detail {
namespace {

// After these times, tasks that wait behind a slow task go back to the queue, for other runners to take.
constexpr Duration overdue_task = 20ms;
constexpr Duration overdue_batch = 150ms;
// A longer gap between two observations means that this process was paused, and perhaps the task was too.
constexpr Duration longest_observation = 100ms;

}  // namespace

void Dispatcher::update_job(JobId job) {
  JobQueue* queue = find_job(job);
  if (queue == nullptr) return;
  if (queue->has_waiting()) {
    request_turn(job, *queue);
  } else if (queue->in_flight == 0 && (queue->complete || queue->stopped)) {
    orders_.emplace_back(End{job, queue->halted});
    jobs_.erase(job);
  }
}

void Dispatcher::stop_job(JobId job, std::optional<TimePoint> kill_at) {
  JobQueue* queue = find_job(job);
  if (queue == nullptr) return;
  queue->stopped = true;
  queue->clear();
  if (!queue->kill_at) queue->kill_at = kill_at;
  for (const auto& entry : runners_) recall_all(entry.first, job);
  update_job(job);
}

std::optional<Dispatcher::TaskLocation> Dispatcher::locate(JobId job, Index index) const {
  for (const auto& [id, runner] : runners_) {
    for (const Batch& batch : runner.batches) {
      if (batch.job == job && Range{batch.unsettled, batch.range.hi}.contains(index)) {
        return TaskLocation{id, batch.number, index - batch.range.lo};
      }
    }
  }
  return std::nullopt;
}

void Dispatcher::recall_all(RunnerId id, std::optional<JobId> only) {
  // Recall the later batch first. Otherwise the runner could move on to it between the two recalls.
  const std::vector<Batch>& batches = runners_.at(id).batches;
  for (auto batch = batches.rbegin(); batch != batches.rend(); ++batch) {
    if (only.value_or(batch->job) == batch->job && batch->started < batch->range.size())
      orders_.emplace_back(Recall{id, batch->number, 0, false});
  }
}

void Dispatcher::add_runner(RunnerId id) {
  runners_.emplace(id, Runner{});
  update_load(id);
}

void Dispatcher::retire_runner(RunnerId id) {
  if (!runners_.contains(id)) return;
  runners_.at(id).retired = true;
  update_load(id);
}

void Dispatcher::lose_runner(RunnerId id, TaskCursor last, const std::optional<std::string>& how) {
  if (!runners_.contains(id)) return;
  retire_runner(id);
  Runner runner = std::move(runners_.extract(id).mapped());
  const bool timed_out = runner.killed_for && runner.killed_for->phase != TaskCursor::Phase::idle;
  const bool crashed = !runner.killed_for && how;
  if (timed_out) last = *runner.killed_for;

  for (Batch& batch : runner.batches) {
    const Range unsettled{batch.unsettled, batch.range.hi};
    if (unsettled.empty()) continue;
    std::optional<Index> culprit;
    if (last.phase != TaskCursor::Phase::idle) {
      const Index marked = batch.range.lo + last.offset;
      if ((timed_out || crashed) && last.batch == batch.number && unsettled.contains(marked))
        culprit = marked;
    } else if (crashed && !jobs_.at(batch.job).forgive_loss(unsettled.lo, runners_.size())) {
      culprit = unsettled.lo;  // runners keep dying as they receive this task
    }
    jobs_.at(batch.job).put_back({unsettled.lo, culprit.value_or(unsettled.hi)});
    if (culprit) {
      jobs_.at(batch.job).put_back({*culprit + 1, unsettled.hi});
      charge(batch, *culprit, timed_out ? FailureKind::timeout : FailureKind::crash, how.value_or(""));
    }
    update_job(batch.job);
  }
}

void Dispatcher::charge(const Batch& batch, Index index, FailureKind kind, const std::string& how) {
  JobQueue& queue = jobs_.at(batch.job);
  if (queue.retry(index, kind) || queue.stopped) return;
  const std::string message =
      kind == FailureKind::timeout
          ? fmt::format("it outlasted the time-out of {} s",
                        to_seconds(queue.policy.timeout.value_or(Duration{})))
          : fmt::format("its runner {}, and the task has now crashed {} times", how, JobQueue::max_crashes);
  orders_.emplace_back(GiveUp{batch.job, {index, kind, message, {}}});
  if (queue.count_failure()) stop_job(batch.job);
}

void Dispatcher::succeeded(RunnerId id, Index count) {
  Batch& batch = runners_.at(id).batches.front();
  batch.unsettled += count;
  batch.started = std::max(batch.started, batch.unsettled - batch.range.lo);
  jobs_.at(batch.job).in_flight -= count;
  update_job(batch.job);
}

bool Dispatcher::failed(RunnerId id, FailureKind kind) {
  Runner& runner = runners_.at(id);
  Batch& batch = runner.batches.front();
  ++runner.failures;
  // In a job that can halt, the runner now hands back its batches. Queue no new batch behind them, or the new
  // batch would run before the earlier tasks.
  if (jobs_.at(batch.job).policy.halt_after) {
    for (Batch& held : runner.batches) held.brief = false;
    update_load(id);
  }
  const bool last_try = !jobs_.at(batch.job).retry(batch.unsettled++, kind);
  if (last_try && jobs_.at(batch.job).count_failure()) stop_job(batch.job);
  update_job(batch.job);
  return last_try;
}

void Dispatcher::finished(RunnerId id, const BatchCost& cost) {
  Runner& runner = runners_.at(id);
  Batch& batch = runner.batches.front();
  if (JobQueue* queue = find_job(batch.job)) queue->learn(cost);
  shorten(batch, batch.unsettled);
  runner.batches.erase(runner.batches.begin());
  update_load(id);
}

void Dispatcher::recalled(RunnerId id, BatchNumber number, Index started, Index size) {
  if (!runners_.contains(id)) return;
  Runner& runner = runners_.at(id);
  runner.recalling = false;
  if (Batch* batch = find_batch(runner, number)) {
    batch->started = std::max(batch->started, started);
    shorten(*batch, batch->range.lo + size);
  }
  update_load(id);
}

void Dispatcher::shorten(Batch& batch, Index hi) {
  if (hi >= batch.range.hi) return;
  jobs_.at(batch.job).put_back({hi, std::exchange(batch.range.hi, hi)});
  update_job(batch.job);
}

bool Dispatcher::is_busy(RunnerId id) const {
  const auto found = runners_.find(id);
  return found != runners_.end() && !found->second.batches.empty();
}

void Dispatcher::observe(RunnerId id, TaskCursor now_at, TimePoint now) {
  Runner& runner = runners_.at(id);
  const Duration step = std::min(now - std::exchange(runner.last_seen_at, now), longest_observation);
  const TaskCursor before = std::exchange(runner.last_seen, now_at);
  runner.time_on_task = before == now_at ? runner.time_on_task + step : Duration{};
  Batch* batch = now_at.phase == TaskCursor::Phase::idle ? nullptr : find_batch(runner, now_at.batch);
  JobQueue* queue = batch == nullptr ? nullptr : find_job(batch->job);
  if (queue == nullptr || runner.killed_for) return;
  if (before.phase != TaskCursor::Phase::idle && before.batch == now_at.batch) batch->observed += step;

  const bool in_task = now_at.phase == TaskCursor::Phase::in_task;
  if (in_task && queue->policy.timeout && runner.time_on_task >= *queue->policy.timeout)
    return kill(id, now_at);
  if (queue->kill_at && now >= *queue->kill_at) return kill(id, {});
  if (runner.time_on_task < overdue_task && batch->observed < overdue_batch) return;
  if (in_task && batch->started < batch->range.size()) {
    queue->learn({1, std::max(runner.time_on_task, batch->observed / (now_at.offset + 1)), 0});
  }
  batch->brief = false;
  batch->started = std::max<Index>(batch->started, now_at.offset + 1);
  recall_all(id);
  update_load(id);
}

void Dispatcher::kill(RunnerId id, TaskCursor culprit) {
  runners_.at(id).killed_for = culprit;
  retire_runner(id);
  recall_all(id);
  orders_.emplace_back(Kill{id});
}

Dispatcher::Batch* Dispatcher::find_batch(Runner& runner, BatchNumber number) {
  for (Batch& batch : runner.batches) {
    if (batch.number == number) return &batch;
  }
  return nullptr;
}

// The first task of a runner's oldest batch counts as started, since the runner is about to start it.
Index Dispatcher::unstarted(const Runner& runner, const Batch& batch) {
  const Index started = std::max<Index>(batch.started, &batch == &runner.batches.front() ? 1 : 0);
  return batch.range.size() - std::min(started, batch.range.size());
}

void Dispatcher::update_load(RunnerId id) {
  Runner& runner = runners_.at(id);
  const auto file = [&](std::set<RunnerId>& group, bool& is_in, bool belongs) {
    belongs = belongs && !runner.retired;
    if (std::exchange(is_in, belongs) == belongs) return;
    if (belongs) {
      group.insert(id);
    } else {
      group.erase(id);
    }
  };
  const std::vector<Batch>& batches = runner.batches;
  file(with_room_, runner.has_room,
       !batches.empty() && batches.size() < max_batches_per_runner && batches.front().brief);
  file(with_unstarted_, runner.has_unstarted,
       !runner.recalling && std::any_of(batches.begin(), batches.end(),
                                        [&](const Batch& batch) { return unstarted(runner, batch) > 0; }));
  const bool idle = batches.empty() && !runner.retired;
  if (std::exchange(runner.idle, idle) == idle) return;
  if (idle) return idle_.push_back(id);
  idle_.erase(std::prev(std::find(idle_.rbegin(), idle_.rend(), id).base()));
}

std::optional<Dispatcher::Order> Dispatcher::next_order(TimePoint now) {
  if (orders_.empty() && !assign(now)) steal();
  if (orders_.empty()) return std::nullopt;
  Order order = std::move(orders_.front());
  orders_.pop_front();
  return order;
}

bool Dispatcher::assign(TimePoint now) {
  const auto [job, queue] = current_turn(now, !idle_.empty() || !with_room_.empty());
  if (queue == nullptr) return false;
  end_turn(*queue, now);
  const RunnerId id = idle_.empty() ? *with_room_.begin() : idle_.back();
  Runner& runner = runners_.at(id);
  const auto [range, attempt] = queue->take(runners_.size());
  const bool delays = queue->policy.delay > Duration{};
  runner.batches.push_back({runner.next_number, job, range, range.lo, 0, queue->is_brief() && !delays});
  orders_.emplace_back(Assign{id, runner.next_number++, job, range, attempt, runner.failures});
  update_load(id);
  update_job(job);
  return true;
}

void Dispatcher::steal() {
  if (idle_.empty() || with_unstarted_.empty()) return;
  const RunnerId id = *with_unstarted_.begin();
  Runner& victim = runners_.at(id);
  const bool queued = victim.batches.size() > 1 && unstarted(victim, victim.batches.back()) > 0;
  const Batch& batch = queued ? victim.batches.back() : victim.batches.front();
  orders_.emplace_back(Recall{id, batch.number, queued ? 0U : 1U, !queued});
  victim.recalling = true;
  update_load(id);
}

}  // namespace fanfold::detail

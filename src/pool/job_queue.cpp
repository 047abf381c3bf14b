#include "pool/job_queue.hpp"

#include <bit>
#include <utility>

namespace fanfold::detail {
namespace {

// The target duration of a batch: long enough to hide the cost of a message. A longer batch would delay
// results. It would not hurt the load balance, since unstarted tasks can be stolen.
constexpr Duration batch_time = 10ms;
// Nobody waits for a single result of a fold, and each report takes a core from the runners for a while.
constexpr Duration folded_batch_time = 40ms;
constexpr Duration longest_batch_time = 60ms;
constexpr Index largest_batch = Index{1} << 16U;
constexpr Index fastest_growth = 32;

}  // namespace

void JobQueue::add(Range range, bool continues) {
  if (stopped || range.empty()) return;
  waiting_count_ += range.size();
  if (continues && !waiting_.empty() && waiting_.rbegin()->second == range.lo) {
    waiting_.rbegin()->second = range.hi;
  } else {
    waiting_.emplace(range.lo, range.hi);
  }
}

void JobQueue::put_back(Range range) {
  in_flight -= range.size();
  add(range, false);
}

bool JobQueue::is_waiting(Index index) const {
  const auto after = waiting_.upper_bound(index);
  return after != waiting_.begin() && index < std::prev(after)->second;
}

bool JobQueue::withdraw(Index index) {
  if (!is_waiting(index)) return false;
  const auto holder = std::prev(waiting_.upper_bound(index));
  const Index hi = std::exchange(holder->second, index);
  if (holder->first == index) waiting_.erase(holder);
  if (index + 1 < hi) waiting_.emplace(index + 1, hi);
  --waiting_count_;
  return true;
}

std::vector<Range> JobQueue::take_back(Index max_count) {
  std::vector<Range> taken;
  while (max_count > 0 && !waiting_.empty()) {
    const auto last = std::prev(waiting_.end());
    Range range{last->second - std::min(max_count, last->second - last->first), last->second};
    if (const auto used = used_.lower_bound(range.hi); used != used_.begin())
      range.lo = std::max(range.lo, std::prev(used)->first + 1);
    if (range.empty()) break;
    last->second = range.lo;
    if (last->first == range.lo) waiting_.erase(last);
    waiting_count_ -= range.size();
    max_count -= range.size();
    taken.push_back(range);
  }
  return taken;
}

void JobQueue::clear() {
  waiting_.clear();
  waiting_count_ = 0;
}

JobQueue::Assignment JobQueue::take(std::size_t runners) {
  auto first = waiting_.extract(waiting_.begin());
  const Index lo = first.key();
  const Index share = (waiting_count_ + in_flight + runners - 1) / runners;
  // A batch ends on a multiple of its size, so that it folds into one node of the tree.
  const Index size = policy.delay > Duration{} ? 1 : std::bit_floor(std::min(batch_size_, share));
  Assignment assignment{{lo, std::min(first.mapped(), (lo + size) / size * size)}, 0};
  if (const auto used = used_.lower_bound(lo); used != used_.end() && used->first < assignment.range.hi) {
    // A task that has failed before gets a batch of its own, since a batch has only one attempt number.
    assignment.range.hi = std::max(used->first, lo + 1);
    if (used->first == lo) assignment.attempt = used->second.tries + used->second.crashes;
  }
  first.key() = assignment.range.hi;
  if (first.key() < first.mapped()) waiting_.insert(std::move(first));
  waiting_count_ -= assignment.range.size();
  in_flight += assignment.range.size();
  return assignment;
}

bool JobQueue::is_brief() const { return task_time_ && *task_time_ < batch_time; }

// Beside a longer task, the wait for the next one is small.
Index JobQueue::lookahead() const { return task_time_ && *task_time_ < 2 * batch_time ? 4 * batch_size_ : 0; }

void JobQueue::learn(const BatchCost& cost) {
  if (cost.tasks == 0) return;
  const Duration measured = std::max(cost.time / static_cast<Duration::rep>(cost.tasks), Duration{1});
  // The estimate rises at once but falls gradually, because too large a batch costs more than too small a
  // batch.
  task_time_ = task_time_ && measured < *task_time_ ? (3 * measured + *task_time_) / 4 : measured;
  // Each batch sends a fold state, so a large state needs a longer batch to pay for it.
  const Duration least = cost.state_bytes > 0 ? folded_batch_time : batch_time;
  const Duration aim = std::min(least + Duration(cost.state_bytes * 10), longest_batch_time);
  const auto fitting = static_cast<Index>(aim / *task_time_);
  batch_size_ = std::clamp<Index>(fitting, 1, std::min(largest_batch, batch_size_ * fastest_growth));
}

bool JobQueue::retry(Index index, FailureKind kind) {
  Used& used = used_[index];
  const bool again = kind == FailureKind::crash ? ++used.crashes < max_crashes : ++used.tries < policy.tries;
  if (again && !stopped) {
    put_back({index, index + 1});
    return true;
  }
  used_.erase(index);
  --in_flight;
  return false;
}

bool JobQueue::forgive_loss(Index index, std::size_t runners) {
  return ++used_[index].forgiven_losses <= runners + max_crashes;
}

}  // namespace fanfold::detail

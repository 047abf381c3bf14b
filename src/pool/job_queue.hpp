// The queue of one job on one host: the tasks that wait for a runner, their tries so far, and the batch size.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pool/job_rotation.hpp"

namespace fanfold::detail {

/// What a runner measured while it ran a batch.
struct BatchCost {
  Index tasks = 0;
  Duration time{};
  /// The size of the batch's largest fold state.
  std::uint64_t state_bytes = 0;
};

class JobQueue : public JobState {
 public:
  static constexpr unsigned max_crashes = 3;

  using JobState::JobState;

  /// A batch never spans two added ranges, unless the second range `continues` the first.
  void add(Range range, bool continues);
  /// Queues tasks again that were handed out. The queue is ordered by index, so they keep their position.
  void put_back(Range range);
  /// Removes a task if it is waiting.
  bool withdraw(Index index);
  /// Removes up to `max_count` tasks from the end, so that another host can run them. It stops at a task that
  /// has failed before, because that task's count of tries would be lost.
  std::vector<Range> take_back(Index max_count);
  bool is_waiting(Index index) const;
  void clear();
  Index waiting() const { return waiting_count_; }
  bool has_waiting() const { return waiting_count_ > 0; }

  struct Assignment {
    Range range;
    unsigned attempt;
  };
  /// The next batch. It is small enough to leave an equal share of the tasks for each other runner.
  Assignment take(std::size_t runners);
  Index batch_size() const { return batch_size_; }
  /// Whether tasks are so quick that a second batch may be queued on a busy runner.
  bool is_brief() const;
  /// How many tasks should wait for each runner, to hide the time that more tasks take to cross the network.
  Index lookahead() const;
  /// Adapts the batch size to the measured time of a task.
  void learn(const BatchCost& cost);

  /// Counts a failed attempt. If the task has tries left, queues it again and returns true.
  bool retry(Index index, FailureKind kind);
  /// Counts a runner that died after it received this task, but before it started the task. Returns true
  /// while the count is low enough to be chance.
  bool forgive_loss(Index index, std::size_t runners);

  /// Handed out and not yet settled.
  Index in_flight = 0;
  std::optional<TimePoint> kill_at;

 private:
  struct Used {
    unsigned tries = 0;
    unsigned crashes = 0;
    unsigned forgiven_losses = 0;
  };

  /// Maps each range's `lo` to its `hi`.
  std::map<Index, Index> waiting_;
  Index waiting_count_ = 0;
  std::map<Index, Used> used_;
  std::optional<Duration> task_time_;
  Index batch_size_ = 1;
};

}  // namespace fanfold::detail

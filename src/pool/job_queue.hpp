#pragma once

#include <map>
#include <optional>
#include <vector>

#include "pool/job_rotation.hpp"

namespace fanfold::detail {

/// What a runner measured of a batch.
struct BatchCost {
  Index tasks = 0;
  Duration time{};
  /// Of its largest fold state.
  std::uint64_t state_bytes = 0;
};

/// The tasks of one job that wait for a runner, what each has used up, and how many make a batch.
class JobQueue : public JobState {
 public:
  static constexpr unsigned max_crashes = 3;

  using JobState::JobState;

  /// No batch spans two ranges, unless the second `continues` the first.
  void add(Range range, bool continues);
  /// Takes back tasks that were handed out. They go first again.
  void put_back(Range range);
  /// Removes a task if it is waiting.
  bool withdraw(Index index);
  /// Removes up to `max_count` of the last waiting tasks, but none that has used up a try.
  std::vector<Range> take_back(Index max_count);
  bool is_waiting(Index index) const;
  void clear();
  Index waiting() const { return waiting_count_; }
  bool has_waiting() const { return waiting_count_ > 0; }

  struct Assignment {
    Range range;
    unsigned attempt;
  };
  /// The next batch, of a size that leaves the other runners their share.
  Assignment take(std::size_t runners);
  Index batch_size() const { return batch_size_; }
  /// Whether a batch of this job is over in a moment.
  bool is_brief() const;
  /// How many tasks should wait for each runner, if more have to come over a network.
  Index lookahead() const;
  void learn(const BatchCost& cost);

  /// Counts a failed attempt. True, with the task put back, if it may have another.
  bool retry(Index index, FailureKind kind);
  /// Counts a runner that died holding this task before it could start. True while that may be chance.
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

  /// From `lo` to `hi`.
  std::map<Index, Index> waiting_;
  Index waiting_count_ = 0;
  std::map<Index, Used> used_;
  std::optional<Duration> task_time_;
  Index batch_size_ = 1;
};

}  // namespace fanfold::detail

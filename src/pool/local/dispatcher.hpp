#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "pool/job_queue.hpp"

namespace fanfold::detail {

using RunnerId = std::uint32_t;
/// Counts each runner's batches.
using BatchNumber = std::uint32_t;

/// The task that a runner last marked as its own.
struct TaskCursor {
  enum class Phase : std::uint8_t { idle, around_task, in_task };
  Phase phase = Phase::idle;
  BatchNumber batch = 0;
  std::uint32_t offset = 0;

  bool operator==(const TaskCursor&) const = default;
};

/// Decides which runner runs what, and who pays for a failure. It has no I/O and no clock: calls are events,
/// and what must be done in return piles up as orders.
class Dispatcher : public JobRotation<JobQueue> {
 public:
  static constexpr std::size_t max_batches_per_runner = 2;

  struct Assign {
    RunnerId runner;
    BatchNumber batch;
    JobId job;
    Range range;
    unsigned attempt;
    /// Of this runner's, so that it can tell whether the order was given in ignorance of one.
    std::uint32_t failures_seen;
  };
  /// Take back the unstarted tasks of a batch, or their later half, but leave it `keep` tasks at least.
  /// The answer is `recalled`.
  struct Recall {
    RunnerId runner;
    BatchNumber batch;
    Index keep;
    bool half;
  };
  /// The answer is `lose_runner`.
  struct Kill {
    RunnerId runner;
  };
  /// Every task of the job is settled, or will never run. The job is forgotten.
  struct End {
    JobId job;
    bool halted;
  };
  using Order = std::variant<Assign, Recall, Kill, GiveUp, End>;

  void update_job(JobId job);
  /// Starts no more of its tasks, and kills the runners of those that outlast `kill_at`.
  void stop_job(JobId job, std::optional<TimePoint> kill_at = std::nullopt);

  struct TaskLocation {
    RunnerId runner;
    BatchNumber batch;
    Index offset;
  };
  /// Where an unsettled task is, if it has been assigned.
  std::optional<TaskLocation> locate(JobId job, Index index) const;

  void add_runner(RunnerId id);
  /// The runner is dying: it gets no more work.
  void retire_runner(RunnerId id);
  /// `how` completes "its runner ...". Without it the loss is no task's fault.
  void lose_runner(RunnerId id, TaskCursor last, const std::optional<std::string>& how);

  // A runner reports on its oldest batch, in the order of the tasks.
  JobId job_of(RunnerId id) const { return runners_.at(id).batches.front().job; }
  void succeeded(RunnerId id, Index count);
  /// Whether that was the task's last try.
  bool failed(RunnerId id, FailureKind kind);
  void finished(RunnerId id, const BatchCost& cost);
  /// The batch now ends after `size` tasks, of which `started` have begun.
  void recalled(RunnerId id, BatchNumber number, Index started, Index size);
  /// To be called for each busy runner every few hundredths of a second.
  void observe(RunnerId id, TaskCursor now_at, TimePoint now);
  bool is_busy(RunnerId id) const;

  /// The next order, after handing out work if there is none.
  std::optional<Order> next_order(TimePoint now);

 private:
  struct Batch {
    BatchNumber number = 0;
    JobId job = 0;
    Range range;
    /// The first task with no outcome yet.
    Index unsettled = 0;
    /// At least this many have started.
    Index started = 0;
    /// Expected to end soon enough for another to queue behind it.
    bool brief = false;
    Duration observed{};
  };
  struct Runner {
    std::vector<Batch> batches;
    BatchNumber next_number = 0;
    std::uint32_t failures = 0;
    bool retired = false;
    bool idle = false;
    /// Whether it is in `with_room_`, and in `with_unstarted_`.
    bool has_room = false;
    bool has_unstarted = false;
    bool recalling = false;
    TaskCursor last_seen;
    TimePoint last_seen_at;
    Duration time_on_task{};
    /// Why this dispatcher had it killed: for the task that timed out, or for none.
    std::optional<TaskCursor> killed_for;
  };

  static Batch* find_batch(Runner& runner, BatchNumber number);
  static Index unstarted(const Runner& runner, const Batch& batch);
  void classify(RunnerId id);
  bool assign(TimePoint now);
  void steal();
  void recall_all(RunnerId id, std::optional<JobId> only = std::nullopt);
  void shorten(Batch& batch, Index hi);
  void charge(const Batch& batch, Index index, FailureKind kind, const std::string& how);
  void kill(RunnerId id, TaskCursor culprit);

  std::unordered_map<RunnerId, Runner> runners_;
  /// The last one is the warmest.
  std::vector<RunnerId> idle_;
  std::set<RunnerId> with_room_;
  std::set<RunnerId> with_unstarted_;
  std::deque<Order> orders_;
};

}  // namespace fanfold::detail

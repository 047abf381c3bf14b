// Decides which runner of a host runs which tasks, and which task is to blame when a runner dies.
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
/// Numbers the batches of one runner.
using BatchNumber = std::uint32_t;

/// Where a runner is in its batches, as it last wrote to its `ControlBlock`.
struct TaskCursor {
  enum class Phase : std::uint8_t { idle, around_task, in_task };
  Phase phase = Phase::idle;
  BatchNumber batch = 0;
  std::uint32_t offset = 0;

  bool operator==(const TaskCursor&) const = default;
};

/// The dispatcher has no I/O and no clock. Its caller reports events by calling methods, and then executes
/// the orders from `next_order`.
///
/// Invariant: every unsettled task is either in its job's queue or in exactly one batch of one runner. A task
/// leaves a batch in only three ways: the runner reports on it, a recall takes it back before it has started
/// (see control_block.hpp), or the runner is lost. `lose_runner` is called only after the runner's last
/// messages have been handled, and nothing from that runner is read afterwards. So no task is settled twice.
class Dispatcher : public JobRotation<JobQueue> {
 public:
  static constexpr std::size_t max_batches_per_runner = 2;

  struct Assign {
    RunnerId runner;
    BatchNumber batch;
    JobId job;
    Range range;
    unsigned attempt;
    /// How many of this runner's failures the dispatcher has seen. The runner can thus recognise a batch that
    /// was assigned before its latest failure was known.
    std::uint32_t failures_seen;
  };
  /// Take back the unstarted tasks of a batch, or with `half` the later half of them, but leave at least
  /// `keep` tasks in the batch. The caller answers with `recalled`.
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
  /// Starts no more of the job's tasks. Runners that are still running its tasks at `kill_at` are killed.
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
  /// Queues the runner's unsettled tasks again, and counts a crash or time-out against the task at `last`.
  /// `how` completes the sentence "its runner ...". Without `how`, the loss is not blamed on any task.
  void lose_runner(RunnerId id, TaskCursor last, const std::optional<std::string>& how);

  // A runner reports on its oldest batch, in the order of the tasks.
  JobId job_of(RunnerId id) const { return runners_.at(id).batches.front().job; }
  void succeeded(RunnerId id, Index count);
  /// Returns whether that was the task's last try.
  bool failed(RunnerId id, FailureKind kind);
  void finished(RunnerId id, const BatchCost& cost);
  /// The batch now ends after `size` tasks, of which `started` have begun.
  void recalled(RunnerId id, BatchNumber number, Index started, Index size);
  /// Checks the time limits, and recalls tasks that wait behind a slow task. Call it for each busy runner
  /// every few hundredths of a second.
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
    /// At least this many of the tasks have started.
    Index started = 0;
    /// The batch is expected to end so soon that another batch may be queued behind it.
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
    /// Set if the dispatcher had the runner killed: to the task that timed out, or to an idle cursor if the
    /// job was stopped.
    std::optional<TaskCursor> killed_for;
  };

  static Batch* find_batch(Runner& runner, BatchNumber number);
  static Index unstarted(const Runner& runner, const Batch& batch);
  /// Updates the runner's membership of `idle_`, `with_room_` and `with_unstarted_`.
  void update_load(RunnerId id);
  bool assign(TimePoint now);
  void steal();
  void recall_all(RunnerId id, std::optional<JobId> only = std::nullopt);
  void shorten(Batch& batch, Index hi);
  void charge(const Batch& batch, Index index, FailureKind kind, const std::string& how);
  void kill(RunnerId id, TaskCursor culprit);

  std::unordered_map<RunnerId, Runner> runners_;
  /// Used as a stack, since the runner that became idle last is the likeliest to be awake and to have warm
  /// caches.
  std::vector<RunnerId> idle_;
  std::set<RunnerId> with_room_;
  std::set<RunnerId> with_unstarted_;
  std::deque<Order> orders_;
};

}  // namespace fanfold::detail

// Decides which host holds which tasks, and which outcomes count. Like `Dispatcher`, it has no I/O and no
// clock.
//
// How each task is counted exactly once, even if hosts are lost. A task may run more than once, even on two
// hosts at the same time. For each job, the coordinator keeps the set of `unsettled` tasks, and for each host
// the set of tasks that the host holds. A task is *settled* once an outcome for it has been counted, and the
// job's `ItemStore` keeps its item until then. A host is *trusted* unless it holds tasks and has been silent
// for `silence_timeout`.
//
// At most once. An outcome covers a range: one task, or many if it is a list of results or a node of the fold
// tree. `handle_outcome` counts the outcome only if every task in the range is still unsettled, and removes
// them from that set in the same step. Only `add` puts a task into the set, and the caller adds each task
// once, so any later outcome that includes it is dropped. A node cannot be split, so an outcome that overlaps
// settled tasks is dropped whole, and its other tasks run again. Only counted outcomes reach the job's inbox.
//
// At least once. Invariant: until its job is stopped, every unsettled task is either in `waiting` or held by
// a trusted host. It holds because every event that ends a trusted host's hold on an unsettled task calls
// `release`, which moves the task to `waiting` unless another trusted host holds it. There are four such
// events:
// - The host gives the task back (`returned`).
// - The host's outcome is dropped (`handle_outcome`).
// - The host dies or leaves (`lose_host`). Results that it had not reported are simply computed again, and
//   `ClusterScheduler` ignores any later frame from it.
// - The host is silent for `silence_timeout` (`set_trusted`). It may only be slow, so it keeps its tasks, and
//   whichever outcome arrives first counts. Its next frame makes it trusted again.
//
// A task that kills every host it runs on would be repeated forever, so `count_loss` finally settles it as
// failed. Which host's outcome counts does not change the fold's bits: see fold/siblings.hpp.
#pragma once

#include <array>

#include "pool/cluster/range_set.hpp"
#include "pool/local/dispatcher.hpp"

namespace fanfold::detail {

/// Never reused: a worker that comes back after it was lost is a new host.
using HostId = std::uint64_t;

/// A task that was on this many lost hosts then runs alone on a host, and each further loss counts as a crash
/// of that task.
inline constexpr unsigned losses_before_isolation = 3;

/// Flow control: what an agent reports about its share of a job.
struct Credit {
  /// How many tasks the agent wants to hold for each runner, including the running task.
  Index depth = 1;
  /// How many of its tasks are finished but unreported, because their nodes are waiting for siblings.
  Index finished = 0;
};

/// Where each task of a job is, as the coordinator sees it.
struct ClusterTasks : JobState {
  using JobState::JobState;
  bool has_waiting() const { return !waiting.empty(); }

  /// The tasks that have neither been withdrawn nor had an outcome counted.
  RangeSet unsettled;
  /// The unsettled tasks that no trusted host holds. Empty once the job is stopped.
  RangeSet waiting;
  /// Entry k has the tasks that were on more than k lost hosts.
  std::array<RangeSet, losses_before_isolation + JobQueue::max_crashes> lost_with_host;
  /// The tasks that may be on two hosts at once. For any other task, `release` need not search all hosts.
  RangeSet duplicated;
  /// The hosts that have the job's definition.
  std::set<HostId> hosts;
  /// The latest `Credit::depth` of any host.
  Index depth = 1;
};

/// The caller reports events by calling methods, and then executes the orders from `next_order`.
class HostDispatcher : public JobRotation<ClusterTasks> {
 public:
  /// The silence after which a host is no longer trusted.
  static constexpr Duration silence_timeout = 3s;

  struct Assign {
    HostId host;
    JobId job;
    Range range;
    /// Whether the host has yet to learn of the job.
    bool introduces;
  };
  /// Asks for up to `count` unstarted tasks back. The answer is `recalled`.
  struct Recall {
    HostId host;
    JobId job;
    Index count;
  };
  /// The host must give back its unstarted tasks. With `kill`, it also kills and gives back the running
  /// tasks.
  struct Stop {
    HostId host;
    JobId job;
    bool kill;
  };
  struct End {
    JobId job;
    bool halted;
    /// The hosts that have the job's definition. They may still be running tasks that other hosts have
    /// settled.
    std::set<HostId> hosts;
  };
  using Order = std::variant<Assign, Recall, Stop, GiveUp, End>;

  // A call about a job that has ended does nothing.
  void update_job(JobId id);
  /// Adds tasks. If no task was waiting, none is handed out before `start`.
  void add(JobId id, Range range, TimePoint start = {});
  void complete(JobId id);
  void stop(JobId id, bool kill);
  /// Removes a task if it is waiting.
  bool withdraw(JobId id, Index index);
  bool is_waiting(JobId id, Index index) const;
  bool takes_tasks(JobId id) const;
  /// See `PoolScheduler::is_short`.
  bool is_short(JobId id, bool saves_memory) const;

  void add_host(HostId id, unsigned runners);
  /// The host gets no more tasks.
  void retire_host(HostId id);
  /// Releases the host's tasks. `how` completes the sentence "its host ...". Without `how`, the loss does not
  /// count against those tasks.
  void lose_host(HostId id, const std::optional<std::string>& how);
  bool holds_tasks(HostId id) const;
  /// The host's state, in the words of `WorkerStatus`.
  std::string_view state_of(HostId id) const;
  /// The number of runners on the hosts that take tasks.
  unsigned runners() const { return runners_; }

  // Events from a host's frames. Call `mark_responsive` first, for every frame.
  void mark_responsive(HostId id);
  /// Handles an outcome from `host`, and returns whether it counts. It does not count if any task in `range`
  /// is settled already.
  bool handle_outcome(HostId host, JobId id, Range range, bool failed);
  void returned(HostId host, JobId id, Range range);
  void set_credit(HostId host, JobId id, Credit credit);
  void recalled(HostId id);

  /// Measures the hosts' silence, and balances their load. Call it every few hundredths of a second.
  void tick(TimePoint now);
  /// The next order, after handing out work if there is none.
  std::optional<Order> next_order(TimePoint now);

 private:
  /// One host's part of one job.
  struct Share {
    RangeSet held;
    Credit credit;

    Index unfinished() const { return held.count() - std::min(credit.finished, held.count()); }
  };
  struct Host {
    unsigned runners = 1;
    std::map<JobId, Share> shares;
    Duration silence{};
    bool trusted = true;
    bool retired = false;
    bool recalling = false;
    /// The host is running a task that must run alone, so it gets no other task.
    bool reserved = false;

    bool holds_tasks() const {
      return std::ranges::any_of(shares, [](const auto& entry) { return !entry.second.held.empty(); });
    }

    // These are computed by `update_load`.
    Index unfinished = 0;
    /// The capacity for more tasks, measured in runners.
    double room = 0;
    /// Unfinished tasks for each runner.
    double crowding = 0;
  };

  /// Recomputes the host's load, and whether it belongs in `with_room_`.
  void update_load(HostId id);
  void release(JobId id, Range range);
  void set_trusted(HostId id, bool trusted);
  void count_loss(JobId id, Range range, const std::string& how);
  void settle(JobId id, Range range, bool failed);

  bool assign(TimePoint now);
  Range next_assignment(JobId id, Host& host);
  void balance();

  std::unordered_map<HostId, Host> hosts_;
  /// The hosts that can take more tasks, sorted by `crowding`.
  std::set<std::pair<double, HostId>> with_room_;
  unsigned runners_ = 0;
  TimePoint last_tick_;
  std::deque<Order> orders_;
};

}  // namespace fanfold::detail

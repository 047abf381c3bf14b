#pragma once

#include <array>

#include "pool/cluster/range_set.hpp"
#include "pool/local/dispatcher.hpp"

namespace fanfold::detail {

/// Never reused: a worker that comes back after it was lost is a new host.
using HostId = std::uint64_t;

/// A task that was on this many lost hosts then runs alone on a host, and each further loss counts as a crash
/// of that task.
inline constexpr unsigned free_host_losses = 3;

/// What an agent says of its share of a job.
struct Credit {
  /// How many tasks it wants for each runner, the running one included.
  Index depth = 1;
  /// How many are done, but held back to be folded.
  Index finished = 0;
};

/// Where each task of a job is, as the coordinator sees it.
struct ClusterTasks : JobState {
  using JobState::JobState;
  bool has_waiting() const { return !waiting.empty(); }

  /// The tasks for which no outcome has been counted yet.
  RangeSet unsettled;
  /// The unsettled tasks that no trusted host holds.
  RangeSet waiting;
  /// Entry k has the tasks that were on more than k lost hosts.
  std::array<RangeSet, free_host_losses + JobQueue::max_crashes> lost_with_host;
  /// The tasks that may be on two hosts at once. For any other task, `release` need not search all hosts.
  RangeSet duplicated;
  /// The hosts that have the job's definition.
  std::set<HostId> hosts;
  /// The latest `Credit::depth` of any host.
  Index depth = 1;
};

/// Decides which host holds which tasks, and which of their outcomes count. Like `Dispatcher`, it has no I/O
/// and no clock.
///
/// Its one rule: an unsettled task waits here unless a trusted host holds it. A silent host is not trusted,
/// so its tasks run elsewhere too, and the first outcome counts.
class HostDispatcher : public JobRotation<ClusterTasks> {
 public:
  /// The silence after which a host is no longer trusted.
  static constexpr Duration silence_timeout = 3s;
  static constexpr unsigned free_losses = free_host_losses;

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
  /// The host is to return what it has not started, and with `kill` the rest too.
  struct Stop {
    HostId host;
    JobId job;
    bool kill;
  };
  struct End {
    JobId job;
    bool halted;
    /// Those that know the job. They may still be running tasks that others have settled.
    std::set<HostId> hosts;
  };
  using Order = std::variant<Assign, Recall, Stop, GiveUp, End>;

  // A call about a job that has ended does nothing.
  void update_job(JobId id);
  /// No task of the job leaves before `start`, if none was waiting.
  void add(JobId id, Range range, TimePoint start = {});
  void complete(JobId id);
  void set_paused(JobId id, bool paused);
  void stop(JobId id, bool kill);
  /// Removes a task if it is waiting.
  bool withdraw(JobId id, Index index);
  bool is_waiting(JobId id, Index index) const;
  bool takes_tasks(JobId id) const;
  /// Whether less waits than the hosts will soon ask for. If `saves_memory`, that is one task a runner.
  bool is_short(JobId id, bool saves_memory) const;

  void add_host(HostId id, unsigned runners);
  /// It gets no more tasks.
  void retire_host(HostId id);
  /// `how` completes "its host ...". Without it the loss is no task's fault.
  void lose_host(HostId id, const std::optional<std::string>& how);
  bool holds_tasks(HostId id) const;
  /// As `WorkerStatus` has it.
  std::string_view state_of(HostId id) const;
  /// Of the hosts that take tasks.
  unsigned runners() const { return runners_; }

  // What a host says. Each frame starts with `mark_responsive`.
  void mark_responsive(HostId id);
  /// Whether this outcome counts. It does not if another has settled any of its tasks.
  bool settled(HostId host, JobId id, Range range, bool failed);
  void returned(HostId host, JobId id, Range range);
  void set_credit(HostId host, JobId id, Credit credit);
  void recalled(HostId id);

  /// To be called every few hundredths of a second.
  void tick(TimePoint now);
  /// The next order, after handing out work if there is none.
  std::optional<Order> next_order(TimePoint now);

 private:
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
    /// For a task that must run alone.
    bool reserved = false;

    bool holds_tasks() const {
      return std::ranges::any_of(shares, [](const auto& entry) { return !entry.second.held.empty(); });
    }

    // As `classify` last found.
    Index unfinished = 0;
    /// In runners.
    double room = 0;
    double crowding = 0;
  };

  void classify(HostId id);
  void release(JobId id, Range range);
  void set_trusted(HostId id, bool trusted);
  void count_loss(JobId id, Range range, const std::string& how);
  void settle(JobId id, Range range, bool failed);

  bool assign(TimePoint now);
  Range next_assignment(JobId id, Host& host);
  void balance();

  std::unordered_map<HostId, Host> hosts_;
  /// The least crowded comes first.
  std::set<std::pair<double, HostId>> with_room_;
  unsigned runners_ = 0;
  TimePoint last_tick_;
  std::deque<Order> orders_;
};

}  // namespace fanfold::detail

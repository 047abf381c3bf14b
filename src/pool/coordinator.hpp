#pragma once

#include <memory>

#include "base/function_ref.hpp"
#include "pool/inbox.hpp"
#include "pool/item_block.hpp"
#include "pool/pool_spec.hpp"
#include "staging/staging_spec.hpp"

namespace fanfold::detail {

class PoolScheduler;

struct JobSpec {
  /// For `Workload::load`.
  Value program;
  /// Its `job` is filled in by `open`.
  protocol::JobHeader header;
  JobPolicy policy;
  /// Gets every outcome, and `Ended` last.
  std::shared_ptr<Inbox> inbox;
  /// Whether the job pauses while its inbox is full, until `resume`.
  bool bounded = false;
  bool starts_paused = false;
  StagingSpec staging_spec;
};

/// A runner's place on one machine, or a host of a pool across hosts.
struct WorkerReport {
  std::uint64_t id = 0;
  std::string name;
  std::string_view state;
};

/// When a job wants more items.
enum class ItemDemand : std::uint8_t { now, later, never };

/// `gather` lets a task wait a millisecond for others to share its batch.
enum class FlushPolicy : bool { gather, at_once };

/// A pool: runs the tasks of any number of jobs on its runners, from a thread of its own. Any thread may
/// call it. A call about a job that has ended does nothing.
class Coordinator {
 public:
  /// On MPI, a rank other than 0 serves pools here, and then throws `Dismissed`.
  explicit Coordinator(const PoolSpec& spec);
  explicit Coordinator(std::unique_ptr<PoolScheduler> scheduler);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  ~Coordinator();

  /// On all hosts together.
  unsigned workers() const;
  std::vector<WorkerReport> report_workers();
  bool spans_hosts() const;
  /// Whether this is a fork of the process that made the pool. The pool is then of no use.
  bool is_inherited() const;
  /// Throws `PoolBroken` if it is.
  void check_not_inherited() const;

  /// Every runner has this code before any task that is added later. It moves once to each host.
  void share_code(const SharedBlobs& code);
  /// The same for data, which hosts keep in memory and not in their caches. An empty blob removes its entry.
  void share_data(const SharedBlobs& changes);
  /// Throws `PoolBroken` if the pool is broken or closed.
  JobId open(JobSpec spec);
  /// Adds the tasks of `range`, whose items are in a block that starts at task `first`.
  void push(JobId job, Range range, const ItemBlock& block, Index first,
            FlushPolicy flush_policy = FlushPolicy::at_once);
  /// Waits until the job could use more items: soon, or at all if `ahead_bytes` of them may wait.
  ItemDemand wait_for_item_demand(JobId job, std::size_t ahead_bytes, TimePoint deadline);
  /// The job ends once the tasks pushed so far are settled.
  void complete(JobId job);
  void resume(JobId job);

  enum class Running : bool { finish, kill };
  /// Starts no more of the job's tasks.
  void stop(JobId job, Running running);
  /// Removes a task that has not started. It then has no outcome. One that has gone to a host counts as
  /// started.
  bool withdraw(JobId job, Index index);
  bool has_started(JobId job, Index index);
  /// Serves the pool on this thread for up to `timeout`, and returns the task's outcome if it comes
  /// meanwhile and alone. That spares two wake-ups.
  std::optional<Outcome> await(JobId job, Index index, Duration timeout);

  /// Waits until every job has ended.
  bool wait_until_idle(TimePoint deadline);
  /// Ends every job and process. Repeatable.
  void close();

  /// Runs `call` with the pool's lock held, so that the caller may use the scheduler that it gave to the
  /// constructor. Throws `PoolBroken` if the pool is broken, or if `call` throws and so breaks it.
  void with_lock(FunctionRef<void()> call);

 private:
  struct State;
  State& state() const;

  /// On the heap, because a forked child must not destroy the lock and the thread.
  std::unique_ptr<State> state_;
  unsigned generation_;
};

}  // namespace fanfold::detail

#pragma once

#include <unordered_map>
#include <unordered_set>

#include "pool/coordinator.hpp"
#include "pool/item_store.hpp"
#include "pool/local/runner_set.hpp"

namespace fanfold::detail {

/// Joins the dispatcher to the world: turns messages into its events, and carries out its orders. It is not
/// thread-safe and never waits.
class LocalScheduler {
 public:
  LocalScheduler(RunnerIpc& ipc, RunnerSet& runner_set, unsigned workers, ReadClock now,
                 LogSink log_sink = {});

  std::vector<WorkerReport> report_workers();
  JobId open(JobSpec spec);
  void push(JobId job, Range range, const ItemBlock& block, Index first, FlushPolicy flush_policy);
  ItemDemand item_demand(JobId job, std::size_t ahead_bytes);
  void complete(JobId job);
  void resume(JobId job);
  void stop(JobId job, Coordinator::Running running);
  bool withdraw(JobId job, Index index);
  bool has_started(JobId job, Index index);
  bool has_jobs() const { return !jobs_.empty(); }
  bool has_had_runners() const { return has_had_runners_; }
  bool is_unfit() const { return is_unfit_; }
  Index lookahead(JobId job);
  std::vector<Range> take_back(JobId job, Index max_count);

  /// Diverts one task's outcome from its job's inbox.
  struct Interception {
    JobId job = 0;
    Index index = 0;
    std::optional<Outcome> outcome;
  };
  Interception* interception = nullptr;

  /// Handles the messages that have come.
  void poll();
  /// Also looks after runners and time limits. Returns when it is next needed.
  TimePoint tend();
  /// Ends every job with this breakage.
  void abandon_jobs(const std::string& reason);

 private:
  struct Job {
    Packet definition;
    ItemStore items;
    std::shared_ptr<Inbox> inbox;
    bool bounded = false;
  };

  void handle_events();
  void handle(IpcMessage& message);
  void handle_report(RunnerId runner, Packet report);
  void deliver(Outcome outcome, Range settled, std::size_t bytes = 0, std::size_t files = 0);
  void obey();
  void obey(const Dispatcher::Assign& order);
  void obey(const Dispatcher::Recall& order);
  void obey(const Dispatcher::Kill& order);
  void obey(Dispatcher::GiveUp& order);
  void obey(const Dispatcher::End& order);

  RunnerIpc& ipc_;
  RunnerSet& runner_set_;
  unsigned workers_;
  ReadClock now_;
  LogSink log_sink_;
  Dispatcher dispatcher_;
  /// Runners that have announced their exit, which is therefore no crash.
  std::unordered_set<RunnerId> exiting_;
  std::unordered_map<JobId, Job> jobs_;
  JobId last_job_ = 0;
  bool has_had_runners_ = false;
  bool is_unfit_ = false;
  std::vector<IpcEvent> events_;
  TimePoint next_look_;
  /// When `tend` is due. It is in the past while `tend` runs.
  TimePoint next_tending_;
};

}  // namespace fanfold::detail

#pragma once

#include <atomic>
#include <exception>
#include <thread>

#include "map/coordinator.hpp"
#include "map/input_record.hpp"
#include "map/ledger.hpp"
#include "map/progress_meter.hpp"

namespace fanfold::detail {

/// What the thread that feeds a run shares with the one that collects it.
struct RunContext {
  Coordinator& pool;
  const RunSpec& spec;
  RunObserver& observer;
  std::shared_ptr<Inbox> inbox;
  /// Opened paused. The collector resumes it.
  JobId job = 0;
  std::uint64_t seed = 0;
  /// Both null for a run with no journal.
  Journal* journal = nullptr;
  InputRecord* input = nullptr;
};

/// Takes a run's outcomes to its ledger, observer and journal, on a thread of its own: so that neither a slow
/// source of items nor a slow disk holds up the other, or the pool.
class Collector {
 public:
  Collector(RunContext run, std::optional<Index> total);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  /// Interrupts a run that has not ended, and waits until it is saved.
  ~Collector();

  void interrupt();
  void set_total(Index total);
  Progress progress();
  /// Whether the run has ended by the deadline.
  bool wait(TimePoint deadline);
  /// After the end. Throws what ended the run, if anything did.
  RunReport take_report();
  /// After the end.
  const std::optional<std::string>& warning() const { return warning_; }

 private:
  void collect();
  void take_outcomes();
  void handle(Outcome outcome);
  void handle_task(Outcome outcome);
  void handle_merge(Outcome outcome);
  void add(const Results& results, bool resumed);
  void add(const protocol::Failed& failed);
  void follow_ledger();
  void request_merge(const FoldTree::Merge& merge);
  void restore_through(Index index);
  void stop(StopReason reason, Coordinator::Running running);
  void await_merges();
  void conclude();
  void publish(bool last);
  void save();
  void write_status(bool last);
  template <class Step>
  void attempt(Step step);

  RunContext run_;
  Ledger ledger_;
  ProgressMeter meter_;
  RunReport report_;
  std::optional<StopReason> stop_reason_;
  std::exception_ptr error_;
  std::optional<std::string> warning_;
  bool tasks_ended_ = false;

  std::optional<JobId> merge_job_;
  Index merges_requested_ = 0;
  std::map<Index, Range> merges_;

  /// The journal's pieces are read back only as the run reaches them.
  std::size_t next_piece_ = 0;
  Index unrestored_ = 0;
  std::string saved_annotation_;
  bool may_save_ = true;
  bool saved_once_ = false;
  TimePoint next_save_;
  TimePoint next_publication_;
  TimePoint next_estimate_;
  std::optional<TimePoint> patience_end_;

  std::atomic<bool> interrupted_{false};
  std::mutex mutex_;
  std::condition_variable end_;
  Progress progress_;
  bool ended_ = false;
  std::thread thread_;
};

}  // namespace fanfold::detail

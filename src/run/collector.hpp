#pragma once

#include <atomic>
#include <exception>
#include <thread>

#include "run/merge_scheduler.hpp"
#include "run/progress_meter.hpp"
#include "run/status_writer.hpp"

namespace fanfold::detail {

/// Takes a run's outcomes to its run state, observer and journal, on a thread of its own: so that neither a
/// slow source of items nor a slow disk holds up the other, or the pool.
class Collector {
 public:
  /// With keys, it reads the journal here, so that the feeder knows which have met their target.
  Collector(const RunContext& run, std::optional<Index> total);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;
  /// Interrupts a run that has not ended, and waits until it is saved.
  ~Collector();

  /// Before `start`: whether the journal's work leaves any task to run, as far as that can be told.
  bool has_work_left(std::optional<Index> total);
  void start();
  void interrupt();
  void set_total(Index total);
  Progress progress();
  /// Whether, by the deadline, so few merges wait that more tasks may start.
  bool await_room(TimePoint deadline);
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
  void take(Results& results);
  void take(FoldNode& node);
  void take(protocol::Failed& failed);
  void take(protocol::SideResult& side_result);
  void add(const Results& results, bool resumed);
  void on_success(Range pool_indices, std::uint64_t worker);
  void act_on_run_state();
  void withdraw_unwanted();
  void restore(Range piece);
  void restore_through(TaskLeaf leaf);
  void stop(StopReason reason, Coordinator::Running running);
  void await_merges();
  void conclude();
  void publish(bool last);
  void save();
  void commit(JournalUpdate update);
  template <class Step>
  void guarded(Step step);

  const RunContext& run_;
  RunState run_state_;
  StatusWriter status_writer_{run_, run_state_};
  ProgressMeter meter_;
  RunReport report_;
  std::optional<StopReason> stop_reason_;
  std::exception_ptr error_;
  std::string error_text_;
  std::optional<std::string> warning_;
  bool tasks_ended_ = false;

  MergeScheduler merges_;
  /// By turn, of the latest attempt that has succeeded. It counts if its result follows.
  std::map<PoolIndex, Value> folders_;

  /// The journal's pieces are read back only as the run reaches them.
  std::size_t next_piece_ = 0;
  Index unrestored_ = 0;
  std::string saved_annotation_;
  bool may_save_ = true;
  bool saved_once_ = false;
  TimePoint next_save_;
  TimePoint next_publication_;
  TimePoint next_estimate_;
  std::optional<TimePoint> merge_deadline_;

  std::atomic<bool> interrupted_{false};
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> has_merge_backlog_{false};
  Progress progress_;
  bool ended_ = false;
  std::thread thread_;
};

}  // namespace fanfold::detail

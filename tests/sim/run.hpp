// One coordinator's attempt at a study. It stands in for the feeder and the collector: it resumes from the
// simulated disk, feeds the pool, keeps a real `RunState`, and checks that no task is counted twice.
#pragma once

#include "pool/cluster/cluster_scheduler.hpp"
#include "sim/study.hpp"

namespace fanfold::detail::sim {

class SimulatedRun {
 public:
  /// `number` is the study's index in the simulation. It serves as the job's seed.
  SimulatedRun(World& world, Actor& coordinator, ClusterScheduler& scheduler, Study& study,
               std::uint64_t number);

  void poll();
  /// As when its collector falls behind.
  void pause(Duration time);
  JobId job() const { return job_; }

 private:
  void feed();
  void count(Range range);
  void take(const Results& results, bool resumed);
  void take(FoldNode node, bool resumed);
  void follow_run_state();
  void save();
  void commit(const JournalUpdate& update);

  World& world_;
  Actor& coordinator_;
  ClusterScheduler& scheduler_;
  Study& study_;
  std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  KeyIndex key_index_{false};
  RunState run_state_{study_.spec, key_index_};
  Line to_disk_{world_, coordinator_, 100ms};
  JobId job_;
  ItemBlock block_;
  RangeSet unfed_;
  RangeSet counted_;
  TimePoint next_save_;
  bool has_ended_ = false;
  bool halted_ = false;
  bool is_closed_ = false;
};

}  // namespace fanfold::detail::sim

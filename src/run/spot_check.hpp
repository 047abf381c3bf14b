// The spot check: a resume runs one finished task again, and compares its result with the recorded sample.
// That finds changes which the fingerprint does not cover, such as a data file or a captured value.
#pragma once

#include <map>

#include "run/run_context.hpp"

namespace fanfold::detail {

class SpotCheck {
 public:
  /// For a run with a fold and a journal.
  explicit SpotCheck(const RunContext& run);

  // On the caller's thread, before the collector starts.
  /// Keeps the items of the sampled tasks. `block` starts at position `first` of the input.
  void capture_items(Index first, const ItemBlock& block);
  /// Throws `RunMismatch` if the task now gives another result. While the task runs, the observer is shown
  /// `progress`; returns false if the observer interrupts the run.
  bool verify(bool work_remains, const Progress& progress);

  // On the collector's thread.
  /// Takes a `SideResult::sample`.
  void record(KeyIndex::Entry entry, const Value& sample);
  /// All the samples, if the journal's are out of date.
  std::optional<std::vector<TaskSample>> take_unsaved();

 private:
  /// With neither a sample nor a failure, the task did not run.
  struct Rerun {
    std::optional<TaskSample> sample;
    std::optional<std::string> failure;
  };

  Rerun rerun(const TaskSample& recorded);
  Rerun await(Inbox& inbox);
  void compare(const TaskSample& recorded, Rerun latest, TimePoint deadline);
  void warn(const TaskSample& recorded, std::string_view cause) const;

  const RunContext& run_;
  /// Until `verify`, they are sorted with the quickest task first.
  std::vector<TaskSample> samples_;
  /// The items of the sampled tasks, by position in the input.
  std::map<Index, Packet> items_;
  bool is_unsaved_ = false;

  // During `verify`.
  bool work_remains_ = true;
  Duration time_limit_{};
  Progress progress_;
  TimePoint next_tick_;
  bool is_interrupted_ = false;
};

}  // namespace fanfold::detail

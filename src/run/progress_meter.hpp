// Computes the elapsed time, the recent rate and the time left from a run's counts of tasks.
#pragma once

#include <deque>

#include "base/clock.hpp"
#include "fanfold/outcome.hpp"

namespace fanfold::detail {

class ProgressMeter {
 public:
  explicit ProgressMeter(TimePoint start) : start_(start), samples_{{start, 0}} {}

  /// `expected` is the count at which an error target should be met.
  void measure(Progress& progress, std::optional<Index> expected, TimePoint now) {
    const Index settled = progress.done + progress.failed;
    const Index fresh = settled - std::min(settled, progress.resumed);
    if (fresh > samples_.back().fresh) samples_.push_back({now, fresh});
    // The window covers the last 10 s, but at least 20 samples, so that slow tasks have a rate too.
    while (samples_.size() > 20 && now - samples_[1].time > 10s) samples_.pop_front();

    progress.elapsed_seconds = to_seconds(now - start_);
    const double window = to_seconds(now - samples_.front().time);
    const Index recent = samples_.back().fresh - samples_.front().fresh;
    progress.tasks_per_second = window > 0 ? static_cast<double>(recent) / window : 0;

    std::optional<Index> end = progress.total;
    if (expected) end = std::min(*expected, end.value_or(*expected));
    progress.seconds_left.reset();
    if (end && progress.tasks_per_second > 0) {
      progress.seconds_left = static_cast<double>(*end - std::min(*end, settled)) / progress.tasks_per_second;
    }
  }

 private:
  struct Sample {
    TimePoint time;
    Index fresh;
  };

  TimePoint start_;
  std::deque<Sample> samples_;
};

}  // namespace fanfold::detail

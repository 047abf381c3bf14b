// How calls are timed. A `Side` is Fanfold or an MPI, behind the few functions that the cases need.

#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace bench {

/// All processes of a host share this clock.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void sleep_for(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

inline void check(bool is_right, const char* what) {
  if (!is_right) throw std::runtime_error(std::string("wrong result: ") + what);
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// From the first member's start to the last one's end. A member's own time would leave out the work that
/// others do after it has returned, or before it gets a core.
template <class Side, class Work>
double time_together(Side& side, Work work) {
  side.barrier();
  const double start = now();
  work();
  const double end = now();
  return side.max(end) + side.max(-start);
}

/// Seconds for each of many calls in a row, which are too short to time singly.
template <class Side, class Call>
double time_in_batches(Side& side, double budget, Call call) {
  std::int64_t calls = 0;
  const auto time_batch = [&](std::int64_t count) {
    return time_together(side, [&] {
      for (const std::int64_t last = calls + count; calls < last; ++calls) call(calls);
    });
  };
  // Finding the size of a batch also warms up.
  std::int64_t count = 8;
  const double warm = now() + budget / 4;
  do {
    if (time_batch(count) < budget / 20) count *= 2;
  } while (side.max(now() - warm) < 0);

  std::vector<double> seconds;
  const double deadline = now() + budget;
  do {
    seconds.push_back(time_batch(count) / static_cast<double>(count));
  } while (side.max(now() - deadline) < 0);
  return median(seconds);
}

/// The median of what `trial` returns, after a warm-up of at least one trial.
template <class Side, class Trial>
double median_of_trials(Side& side, double budget, Trial trial) {
  std::int64_t trials = 0;
  const auto repeat_for = [&](double duration) {
    std::vector<double> figures;
    const double deadline = now() + duration;
    do {
      figures.push_back(trial(++trials));
    } while (side.max(now() - deadline) < 0);
    return figures;
  };
  repeat_for(budget / 2);
  return median(repeat_for(budget));
}

}  // namespace bench

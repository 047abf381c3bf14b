// The cases in which rank 0 does nothing, while the others wait for it or read its board.

#pragma once

#include <ctime>

#include "timing.hpp"

namespace bench {

/// The share of a core that the busiest waiting member uses, in all its threads.
template <class Side>
double processor_use_in_barrier(Side& side, double budget) {
  side.barrier();
  const double start = now();
  const std::clock_t ticks = std::clock();
  if (side.rank() == 0) sleep_for(budget);
  side.barrier();
  const double used = static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC;
  const double end = now();
  check(end >= budget - side.max(-start), "a member did not wait in the barrier");
  return side.max(side.rank() == 0 ? 0 : used / (end - start));
}

/// Seconds for each of the `reads` that follow a publish. The owner rests for `rest` seconds meanwhile.
template <class Side>
double time_reads(Side& side, double budget, int reads, double rest) {
  auto board = side.board();
  return median_of_trials(side, budget, [&](std::int64_t value) {
    if (side.rank() == 0) board.publish(value);
    side.barrier();
    if (side.rank() == 0) {
      board.rest(rest);
      return side.max(0);
    }
    // The owner gets time to come to rest.
    for (const double settled = now() + 20e-6; now() < settled;) {
    }
    const double start = now();
    for (int read = 0; read < reads; ++read) check(board.read() == value, "board");
    return side.max((now() - start) / reads);
  });
}

/// Seconds for a read that comes when the owner has long been asleep.
template <class Side>
double time_reads_of_sleeper(Side& side, double budget) {
  constexpr int reads = 3;
  auto board = side.board();
  return median_of_trials(side, budget, [&](std::int64_t value) {
    if (side.rank() == 0) board.publish(value);
    side.barrier();
    double seconds = 0;
    if (side.rank() == 0) sleep_for(0.1);
    for (int read = 0; side.rank() != 0 && read < reads; ++read) {
      sleep_for(0.01);
      const double start = now();
      check(board.read() == value, "board");
      seconds += now() - start;
    }
    return side.max(seconds / reads);
  });
}

}  // namespace bench

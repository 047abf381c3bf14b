// The collectives' cases. Each gives the seconds of one call.

#pragma once

#include <span>

#include "timing.hpp"

namespace bench {

using Doubles = std::span<double>;

/// Inputs are whole numbers, so sums are exact in any order. They differ by call, rank and place.
inline double first_input(std::int64_t call, int rank) { return static_cast<double>(call) + 1e8 * rank; }

inline double first_sum(std::int64_t call, int size) {
  return size * (first_input(call, 0) + first_input(call, size - 1)) / 2;
}

inline void fill(Doubles values, double first) {
  for (int index = 0; index < std::ssize(values); ++index) values[index] = first + index;
}

inline bool counts_from(Doubles values, double first, double step = 1) {
  bool is_right = true;
  for (int index = 0; index < std::ssize(values); ++index) is_right &= values[index] == first + step * index;
  return is_right;
}

template <class Side>
double time_barrier(Side& side, double budget) {
  const double seconds = time_in_batches(side, budget, [&](std::int64_t) { side.barrier(); });
  if (side.rank() == side.size() - 1) sleep_for(0.002);
  const double arrived = now();
  side.barrier();
  const double left = now();
  check(left >= side.max(arrived), "a member left the barrier before the last arrived");
  return seconds;
}

template <class Side>
double time_scalar_allreduce(Side& side, double budget) {
  const int rank = side.rank();
  const int size = side.size();
  return time_in_batches(side, budget, [&](std::int64_t call) {
    check(side.sum(first_input(call, rank)) == first_sum(call, size), "allreduce");
  });
}

template <class Side>
double time_allreduce(Side& side, double budget, std::size_t count) {
  std::vector<double> in(count);
  std::vector<double> out(count);
  return median_of_trials(side, budget, [&](std::int64_t call) {
    fill(in, first_input(call, side.rank()));
    const double seconds = time_together(side, [&] { side.allreduce(in, out); });
    check(counts_from(out, first_sum(call, side.size()), side.size()), "allreduce");
    return seconds;
  });
}

template <class Side>
double time_broadcast(Side& side, double budget, std::size_t count) {
  std::vector<double> values(count);
  return median_of_trials(side, budget, [&](std::int64_t call) {
    if (side.rank() == 0) fill(values, first_input(call, 0));
    const double seconds = time_together(side, [&] { side.broadcast(values); });
    check(counts_from(values, first_input(call, 0)), "broadcast");
    return seconds;
  });
}

/// `count` numbers at the root, in a part for each member.
struct Parts {
  Parts(std::size_t count, int rank, int size)
      : own(count / size),
        all(rank == 0 ? own.size() * size : 0),
        offset(static_cast<double>(own.size() * rank)) {}

  std::vector<double> own;
  std::vector<double> all;
  double offset;
};

template <class Side>
double time_scatter(Side& side, double budget, std::size_t count) {
  Parts parts(count, side.rank(), side.size());
  return median_of_trials(side, budget, [&](std::int64_t call) {
    fill(parts.all, first_input(call, 0));
    const double seconds = time_together(side, [&] { side.scatter(parts.all, parts.own); });
    check(counts_from(parts.own, first_input(call, 0) + parts.offset), "scatter");
    return seconds;
  });
}

template <class Side>
double time_gather(Side& side, double budget, std::size_t count) {
  Parts parts(count, side.rank(), side.size());
  return median_of_trials(side, budget, [&](std::int64_t call) {
    fill(parts.own, first_input(call, 0) + parts.offset);
    const double seconds = time_together(side, [&] { side.gather(parts.own, parts.all); });
    check(counts_from(parts.all, first_input(call, 0)), "gather");
    return seconds;
  });
}

}  // namespace bench

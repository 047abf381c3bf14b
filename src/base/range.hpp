// Ranges of task indices, and the limits on the numbers of tasks and members.
#pragma once

#include "fanfold/outcome.hpp"

namespace fanfold::detail {

inline constexpr std::int64_t max_members = 1 << 16;

/// The tasks from `lo` up to, but not including, `hi`.
struct Range {
  Index lo = 0;
  Index hi = 0;

  Index size() const { return hi - lo; }
  bool empty() const { return hi == lo; }
  bool contains(Index index) const { return lo <= index && index < hi; }
  bool operator==(const Range&) const = default;
};

/// A run holds at most this many tasks, so that each has a 31-bit seed of its own.
inline constexpr Index max_tasks = (Index{1} << 31U) - 1;

}  // namespace fanfold::detail

#pragma once

#include "fanfold/outcome.hpp"

namespace fanfold::detail {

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
inline constexpr Index most_tasks = (Index{1} << 31U) - 1;

}  // namespace fanfold::detail

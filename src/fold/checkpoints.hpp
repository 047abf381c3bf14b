#pragma once

#include <algorithm>
#include <bit>
#include <optional>

#include "base/range.hpp"

namespace fanfold::detail {

/// The counts at which an error target is judged: j * 2^k for 8 <= j <= 15, from `min_tasks` on.
class Checkpoints {
 public:
  /// None.
  Checkpoints() = default;
  explicit Checkpoints(Index min_tasks) : first_(at_least(min_tasks)) {}

  /// The first one above `count`.
  Index after(Index count) const { return count < first_ ? first_ : at_least(count + 1); }
  /// Whether one lies strictly inside the range.
  bool split(Range range) const { return range.hi > first_ && after(range.lo) < range.hi; }

 private:
  static Index at_least(Index count) {
    if (count <= 8) return 8;
    const Index step = std::bit_floor(count) / 8;
    return (count + step - 1) / step * step;
  }

  Index first_ = ~Index{0};
};

}  // namespace fanfold::detail

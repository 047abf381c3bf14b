// A set of task indices, stored as ranges, so that its size depends only on the number of gaps.
#pragma once

#include <map>
#include <vector>

#include "base/range.hpp"

namespace fanfold::detail {

class RangeSet {
 public:
  void add(Range range);
  void remove(Range range);

  bool empty() const { return count_ == 0; }
  Index count() const { return count_; }
  /// The first range of consecutive members at or after `from`. Empty if there is none.
  Range next(Index from = 0) const;
  bool contains(Range range) const;
  bool contains(Index index) const { return contains(Range{index, index + 1}); }
  std::vector<Range> parts_in(Range range = {0, ~Index{0}}) const;

 private:
  /// Maps each range's `hi` to its `lo`. No two ranges touch.
  std::map<Index, Index> ranges_;
  Index count_ = 0;
};

}  // namespace fanfold::detail

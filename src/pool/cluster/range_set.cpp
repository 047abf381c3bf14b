#include "pool/cluster/range_set.hpp"

#include <algorithm>

namespace fanfold::detail {

void RangeSet::add(Range range) {
  if (range.empty()) return;
  auto at = ranges_.lower_bound(range.lo);
  for (; at != ranges_.end() && at->second <= range.hi; at = ranges_.erase(at)) {
    count_ -= at->first - at->second;
    range = {std::min(range.lo, at->second), std::max(range.hi, at->first)};
  }
  ranges_.emplace_hint(at, range.hi, range.lo);
  count_ += range.size();
}

void RangeSet::remove(Range range) {
  if (range.empty()) return;
  for (auto at = ranges_.upper_bound(range.lo); at != ranges_.end() && at->second < range.hi;) {
    const auto [hi, lo] = *at;
    count_ -= std::min(hi, range.hi) - std::max(lo, range.lo);
    if (lo < range.lo) ranges_.emplace_hint(at, range.lo, lo);
    if (range.hi < hi) {
      at->second = range.hi;
    } else {
      at = ranges_.erase(at);
    }
  }
}

Range RangeSet::next(Index from) const {
  const auto at = ranges_.upper_bound(from);
  return at == ranges_.end() ? Range{} : Range{std::max(from, at->second), at->first};
}

bool RangeSet::contains(Range range) const {
  const Range stretch = next(range.lo);
  return stretch.lo == range.lo && range.hi <= stretch.hi;
}

std::vector<Range> RangeSet::parts_in(Range range) const {
  std::vector<Range> parts;
  for (auto at = ranges_.upper_bound(range.lo); at != ranges_.end() && at->second < range.hi; ++at)
    parts.push_back({std::max(at->second, range.lo), std::min(at->first, range.hi)});
  return parts;
}

}  // namespace fanfold::detail

#include "fold/spec.hpp"

#include <charconv>
#include <cmath>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

FoldSpec FoldSpec::histogram(std::int64_t bins, double lo, double hi) {
  constexpr std::int64_t max_bins = std::int64_t{1} << 28U;
  if (bins < 1 || bins > max_bins) {
    throw InvalidInput(fmt::format("a histogram needs 1 to {} bins, not {}", max_bins, bins));
  }
  if (!(lo < hi) || !std::isfinite(hi - lo)) {
    throw InvalidInput(
        fmt::format("a histogram needs finite bounds with lo below hi, not {} and {}", lo, hi));
  }
  return {FoldKind::histogram, static_cast<std::uint64_t>(bins), lo, hi};
}

FoldSpec FoldSpec::named(const std::string& name) {
  for (const FoldKind kind :
       {FoldKind::sum, FoldKind::min, FoldKind::max, FoldKind::mean, FoldKind::custom}) {
    if (FoldSpec{kind}.name() == name) return {kind};
  }
  if (!name.starts_with("hist:")) return {};
  FoldSpec spec{FoldKind::histogram};
  const char* end = name.data() + name.size();
  const char* next = name.data() + name.find(':');
  const auto read = [&](auto& field) {
    next = next == end ? end : std::from_chars(next + 1, end, field).ptr;
  };
  read(spec.bins);
  read(spec.lo);
  read(spec.hi);
  return spec.name() == name ? spec : FoldSpec();
}

std::string FoldSpec::name() const {
  switch (kind) {
    case FoldKind::sum:
      return "sum";
    case FoldKind::min:
      return "min";
    case FoldKind::max:
      return "max";
    case FoldKind::mean:
      return "mean";
    case FoldKind::histogram:
      return fmt::format("hist:{}:{}:{}", bins, lo, hi);
    case FoldKind::custom:
      return "custom";
    case FoldKind::none:
      break;
  }
  return "none";
}

}  // namespace fanfold::detail

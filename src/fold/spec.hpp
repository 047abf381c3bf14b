// Identifies a run's fold and its parameters.
#pragma once

#include <cstdint>
#include <string>

namespace fanfold::detail {

enum class FoldKind : std::uint8_t { none, sum, min, max, mean, histogram, custom };

/// Which fold a run uses. Its value, as a `Value`, is:
/// - sum, min, max: shaped like a result, with int64, float64 or complex128 numbers;
/// - mean: a dict of "count", and "mean", "variance" and "stderr", each shaped like a result;
/// - histogram: a dict of the arrays "counts" and "edges", and "underflow", "overflow" and "nan";
/// - custom: what the user's merge returned;
/// - none if no task succeeded.
struct FoldSpec {
  FoldKind kind = FoldKind::none;
  std::uint64_t bins = 0;
  double lo = 0;
  double hi = 0;

  /// Throws `InvalidInput` unless there are bins and `lo < hi` are finite.
  static FoldSpec histogram(std::int64_t bins, double lo, double hi);

  /// The inverse of `name`. Any other text gives none.
  static FoldSpec named(const std::string& name);

  /// As `--fold` spells it. Journals store this text.
  std::string name() const;
};

}  // namespace fanfold::detail

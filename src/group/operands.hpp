#pragma once

#include "fanfold/group_options.hpp"

namespace fanfold::detail {

/// How a reduction merges the values of two adjacent ranges of ranks.
struct Reducer {
  /// Without one, `function` is the user's own.
  std::optional<Op> op;
  /// With an `op`, it does what only the front end can: objects, and integers past 64 bits. It may be empty.
  std::function<Value(const Value&, const Value&)> function;

  /// Each side is named by its first rank. Throws `Mismatch` if the two do not go together.
  Value merge(const Value& left, const Value& right, int left_rank, int right_rank) const;
};

/// Throws `Mismatch` unless such an array, sent by `rank`, fits the target.
void check_fit(const Target& target, DType dtype, std::span<const std::size_t> shape, std::size_t bytes,
               int rank);

/// The value itself if there is no target. Otherwise it is copied there, and the result is none.
Value land(Value value, const Target* target, int rank);

}  // namespace fanfold::detail

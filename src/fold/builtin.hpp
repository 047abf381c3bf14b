// The built-in folds: turns a result into a state, merges two states, and turns the last state into the
// fold's value.
#pragma once

#include <string>

#include "fanfold/value.hpp"
#include "fold/spec.hpp"

namespace fanfold::detail {

/// Sum, min, max, mean and histogram, on the states that `fold/state.hpp` describes.
class BuiltinFold {
 public:
  explicit BuiltinFold(const FoldSpec& spec) : spec_(spec) {}

  /// Converts one result into a state. Throws `InvalidInput` for a result that this fold cannot take.
  Bytes lift(const Value& result) const;
  /// Merges `right` into `left`. The tasks of `right` must come after those of `left`, and the shapes must be
  /// equal. Throws `FoldFailed` if an integer sum overflows, and `left` then still holds its own tasks.
  void merge(Bytes& left, ByteView right) const;
  /// Does `merge(left, lift(result))` without the copy, for a histogram or a sum of arrays of the state's own
  /// type. False, with nothing done, in any other case, and if an integer sum would overflow.
  bool add_in_place(Bytes& left, const Value& result) const;
  /// Does the same for a sum, but into `out`, which has the size of `left` and is not read.
  bool add_into(ByteView left, const Array& result, std::byte* out) const;
  /// Does `merge` for sums and histograms that have one leaf of the same type. Another process may be writing
  /// `right`, so its header is not trusted. Returns false if the merge was not possible, and the content of
  /// `left` is then undefined.
  bool try_merge_unsynchronised(Bytes& left, ByteView right) const;
  /// Converts the final state into the value that `FoldSpec` describes.
  Value finish(Bytes state) const;

  static bool same_shape(ByteView a, ByteView b);

 private:
  FoldSpec spec_;
};

}  // namespace fanfold::detail

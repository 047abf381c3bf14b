#pragma once

#include <string>

#include "fanfold/value.hpp"
#include "fold/spec.hpp"

namespace fanfold::detail {

/// Sum, min, max, mean and histogram, on the states that `fold/state.hpp` describes.
class BuiltinFold {
 public:
  explicit BuiltinFold(const FoldSpec& spec) : spec_(spec) {}

  /// The state of one result. Throws `InvalidInput` for a result that this fold cannot take.
  Bytes lift(const Value& result) const;
  /// Adds the tasks that follow `left`'s. The shapes must be equal. Throws `FoldFailed` if an integer sum
  /// overflows, and `left` then still holds its own tasks.
  void merge(Bytes& left, ByteView right) const;
  /// Does `merge(left, lift(result))` without the copy, for a histogram or a sum of arrays of the state's own
  /// type. False, with nothing done, in any other case, and if an integer sum would overflow.
  bool add_in_place(Bytes& left, const Value& result) const;
  /// Does the same for a sum, but into `out`, which has the size of `left` and is not read.
  bool add_into(ByteView left, const Array& result, std::byte* out) const;
  /// Does `merge` for sums and histograms with one leaf of the same type. It trusts nothing in `right`, which
  /// may be changing. False if it could not, after which `left` holds nothing of use.
  bool try_merge_unsteady(Bytes& left, ByteView right) const;
  /// As `FoldSpec` describes it.
  Value finish(Bytes state) const;

  static bool same_shape(ByteView a, ByteView b);

 private:
  FoldSpec spec_;
};

}  // namespace fanfold::detail

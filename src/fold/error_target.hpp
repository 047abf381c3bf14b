// The stopping rule of a run that continues until its mean is precise enough.
#pragma once

#include <optional>
#include <string>

#include "fanfold/outcome.hpp"
#include "fanfold/value.hpp"

namespace fanfold::detail {

/// `until_stderr`: the standard error that every element of a mean must reach.
class ErrorTarget {
 public:
  /// Throws `InvalidInput` unless this is a number, an array or a dict of them, all above zero.
  explicit ErrorTarget(const Value& target);

  struct Verdict {
    bool met = false;
    /// The largest ratio of a judged element's error to its target, if any was judged.
    std::optional<double> excess;
    /// Why the target is not met, or which elements were ignored in meeting it. May be empty.
    std::string remark;
  };

  /// Throws `FoldFailed` if an element that counts is NaN, or if the target has another shape.
  Verdict judge(ByteView mean_state) const;

 private:
  Bytes limits_;
  bool shaped_;
};

/// The one element that a progress bar shows, if the state has any.
std::optional<Estimate> estimate_of(ByteView state, bool is_mean);

}  // namespace fanfold::detail

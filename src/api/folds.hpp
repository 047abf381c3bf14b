// Converts the C++ interface's choice of a fold to a `FoldSpec`, for runs and for tallies.
#pragma once

#include "base/overloaded.hpp"
#include "fanfold/folds.hpp"
#include "fold/spec.hpp"

namespace fanfold::detail {

inline FoldSpec spec_of(const FoldChoice& fold) {
  return std::visit(
      Overloaded{[](std::monostate) { return FoldSpec{}; }, [](Sum) { return FoldSpec{FoldKind::sum}; },
                 [](Min) { return FoldSpec{FoldKind::min}; }, [](Max) { return FoldSpec{FoldKind::max}; },
                 [](Mean) { return FoldSpec{FoldKind::mean}; },
                 [](CustomFold) { return FoldSpec{FoldKind::custom}; },
                 [](Histogram given) { return FoldSpec::histogram(given.bins, given.lo, given.hi); }},
      fold);
}

}  // namespace fanfold::detail

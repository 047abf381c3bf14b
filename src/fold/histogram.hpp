// Bins samples for the histogram fold. Its state is a sum of counts.
#pragma once

#include "fold/spec.hpp"
#include "fold/state.hpp"

namespace fanfold::detail {

/// The counts of a result's samples: each bin's, then those below, above and NaN. If the samples have units,
/// the counts are labelled with them.
Value count_samples(const FoldSpec& spec, const Value& samples);
/// Adds to the state of such counts. False, with nothing done, if either has units.
bool try_count_samples_into(const FoldSpec& spec, const Value& samples, MutableStateView state);

/// A histogram's value, from the sum of such counts.
Value histogram_value(const FoldSpec& spec, const Value& total);

}  // namespace fanfold::detail

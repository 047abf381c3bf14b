#pragma once

#include "fanfold/value.hpp"
#include "fold/spec.hpp"

namespace fanfold::detail {

/// The counts of a result's samples: each bin's, then those below, above and NaN.
Array count_samples(const FoldSpec& spec, const Value& samples);
/// Adds to such counts.
void count_samples_into(const FoldSpec& spec, const Value& samples, std::int64_t* counts);

/// A histogram's value, from the sum of such counts.
Value histogram_value(const FoldSpec& spec, const Array& counts);

}  // namespace fanfold::detail

#pragma once

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// A folded value without what only Python can read. Such keys become texts. A boost-histogram becomes what
/// a histogram fold gives, or its bins alone if it has several axes.
Value plain_value(const Value& value);

/// Whether it is what a histogram fold gives.
bool is_histogram_value(const Value& value);

}  // namespace fanfold::detail

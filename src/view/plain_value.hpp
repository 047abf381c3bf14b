#pragma once

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// A folded value without what only Python can read. Such keys become texts. A boost-histogram becomes what
/// a histogram fold gives, or its bins alone if it has several axes. A Series or a DataArray becomes a
/// labelled array, and a DataFrame a dict of them.
Value plain_value(const Value& value);

/// Whether it is a dict of "dimensions", "labels" and "values". The first two have an item for each axis of
/// the array "values": its name, and its labels as an array, a list of texts or none.
bool is_labelled_array(const Value& value);

/// Whether it is what a histogram fold gives.
bool is_histogram_value(const Value& value);

}  // namespace fanfold::detail

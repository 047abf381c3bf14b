// Converts Python's labelled results, such as DataFrames and boost-histograms, into values that C++ can plot
// and export.
#pragma once

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// Removes from a folded value whatever only Python can read. Pickled and tuple keys become strings. A
/// boost-histogram becomes the value of a histogram fold, or only its bins if it has several axes. A Series
/// or a DataArray becomes a labelled array, and a DataFrame becomes a dict of labelled arrays.
Value plain_value(const Value& value);

/// Whether it is a dict of "dimensions", "labels" and "values". The first two have an item for each axis of
/// the array "values": its name, and its labels as an array, a list of texts or none.
bool is_labelled_array(const Value& value);

/// Whether it is what a histogram fold gives.
bool is_histogram_value(const Value& value);

}  // namespace fanfold::detail

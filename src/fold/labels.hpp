// Reads the labels and the types that Python's results carry through a built-in fold.
#pragma once

#include <optional>

#include "fanfold/value.hpp"

// `_values/labelled.py` turns such a result into a dict of one entry, which journals store. The entry's value
// holds the numbers, and its key is one of these tuples:
//
//   ("fanfold-type", type, layout)
//       A tensor, list, tuple or Dataset. The type is no part of the shape, so a tensor folds with an array.
//   ("fanfold-labels", type, axes, units, coordinates, layout)
//       A Series, DataFrame or DataArray. Its numbers are sorted by label, so equal keys mean aligned
//       numbers. Each axis is a tuple of the fields of `LabelledAxis`.
//
// Only Python reads `layout`, which gives a folded value the first result's form. It does not affect
// equality.
namespace fanfold::detail {

struct LabelledAxis {
  /// "index", "columns" or "dimension".
  std::string role;
  /// This and the labels are spelled as in Python. Empty if the axis has no name.
  std::string name;
  std::size_t size = 0;
  /// One on each line. Empty for a dimension with no coordinate.
  std::string labels;

  std::vector<std::string> split_labels() const;
  bool operator==(const LabelledAxis&) const = default;
};

struct Labels {
  std::string type;
  /// A DataFrame's numbers are a dict with an array for each column, and its first axis is the columns.
  std::vector<LabelledAxis> axes;
  std::string units;
  /// A description of each coordinate that is not an axis.
  std::vector<std::string> coordinates;

  bool operator==(const Labels&) const = default;
};

/// Nothing for any other key.
std::optional<Labels> labels_in(const Value& key);
std::optional<std::string> type_in(const Value& key);

/// The key of numbers that have units, but no axes.
Value key_of_units(std::string type, std::string units);

/// Such as "a Series (index: 'down' and 'up')".
std::string describe_labels(const Labels& labels);
/// Why two results do not align, if their descriptions might not show it. Otherwise empty.
std::string describe_label_difference(const Labels& a, const Labels& b);

}  // namespace fanfold::detail

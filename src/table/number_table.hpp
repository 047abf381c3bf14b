// Parses the numbers that a task prints, for `fanfold map --fold`.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fanfold/value.hpp"

namespace fanfold::detail {

struct NumberTable {
  /// One name per printed column, or none. Names may repeat.
  std::vector<std::string> columns;
  /// A number; a 1-d `Array` for one row or one column; else a 2-d one. int64 if every number is written
  /// as an integer that fits, else float64.
  Value value;
};

/// Whether the words of a comment give a setting, as in "seed=5" or "host: node7", and so name no columns.
bool is_setting_comment(std::span<const std::string> words);

/// Reads what a task printed. Throws `InvalidInput` as "line N of the output: cause; what to do" if that is
/// not numbers or is ragged, and also if it holds no numbers.
NumberTable read_number_table(std::string_view output);

/// The same numbers as a 1-d float64 array, for a histogram: rows may be ragged, and there may be none.
Array read_samples(std::string_view output);

}  // namespace fanfold::detail

// Lays out a folded value, or all values of a sweep, as a table for the terminal and for result files.
#pragma once

#include <span>
#include <string>

#include "command/key_table.hpp"
#include "fold/spec.hpp"
#include "run/run.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {

/// A folded value, laid out like the tasks' output and under its header. A mean has a column of standard
/// errors beside each column, and a histogram a row per bin.
OutputTable value_table(const Value& value, FoldKind fold, std::span<const std::string> header);

/// A mean's means, a histogram's counts, or else the value itself.
const Value& main_numbers(const Value& value, FoldKind fold);
const Value& main_numbers(Value&& value, FoldKind fold) = delete;

/// One row for each point of the sweep: its key columns, its count of results, and each element of its value.
/// A point with no result has empty cells.
OutputTable sweep_table(const KeyTable& keys, const RunReport& report, const FoldSpec& fold,
                        std::span<const std::string> header);

/// The points' values by their names.
Value sweep_dict(const KeyTable& keys, const RunReport& report);

/// The points' numbers, stacked along a new first axis, with NaN for a point that has no result. Throws
/// `InvalidInput` if their shapes differ.
Value sweep_array(const KeyTable& keys, const RunReport& report, FoldKind fold);

}  // namespace fanfold::detail

#pragma once

#include "table/task_table.hpp"

namespace fanfold::detail {

// Spreadsheets hold rows that are as wide as a task but are none. Running one would spoil a fold.

/// Whether the first row has no numbers, and units such as "(ms)" above columns of numbers.
bool starts_with_units(const TaskTable& table);

/// Whether the last row is labelled as a total, and holds the sum of some column.
bool ends_with_totals(const TaskTable& table);

}  // namespace fanfold::detail

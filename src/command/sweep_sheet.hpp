#pragma once

#include "command/key_table.hpp"
#include "run/run.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {

/// A row a point: its columns, its count, and each element of its value. A point with no result has empty
/// cells.
Sheet sweep_sheet(const KeyTable& keys, const RunReport& report, const FoldSpec& fold,
                  std::span<const std::string> header);

/// The points' values by their names.
Value sweep_dict(const KeyTable& keys, const RunReport& report);

/// The points' numbers along a first axis, with NaN for one that has no result. Throws `InvalidInput` if
/// their shapes differ.
Value sweep_array(const KeyTable& keys, const RunReport& report, FoldKind fold);

}  // namespace fanfold::detail

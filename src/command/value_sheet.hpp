#pragma once

#include <span>
#include <string>

#include "fold/spec.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {

/// A folded value, laid out like the tasks' output and under its header. A mean has a column of standard
/// errors beside each column, and a histogram a row per bin.
Sheet value_sheet(const Value& value, FoldKind fold, std::span<const std::string> header);

/// A mean's means, a histogram's counts, or else the value itself.
const Value& main_numbers(const Value& value, FoldKind fold);
const Value& main_numbers(Value&& value, FoldKind fold) = delete;

}  // namespace fanfold::detail

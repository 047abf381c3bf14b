// The entry point for `--tasks FILE`: detects the file's format and parses it.
#pragma once

#include <span>
#include <string>

#include "table/task_table.hpp"

namespace fanfold::detail {

/// Applies both before and after decoding, since `TaskTable` stores 32-bit offsets.
inline constexpr std::size_t max_task_file_size = std::size_t{1} << 30U;

/// Reads and checks a whole file of tasks: CSV, TSV, JSON or JSON Lines. Throws `InvalidInput` as
/// "FILE:LINE: cause; what to do". A header with no rows, or `[]`, gives a table with no rows.
///
/// `mentioned` holds whatever the command has in braces that could name a column. It helps to find the
/// header below titles, and a column that differs from such a name only in case, blanks, `_` or `-` takes
/// that spelling. Names that match nothing are harmless.
TaskTable read_task_file(const std::string& path, std::span<const std::string> mentioned = {},
                         const std::string& encoding = {});

/// The same for content that is already in memory. `name` supplies the extension, and identifies the file in
/// messages.
TaskTable parse_task_file(std::string content, const std::string& name,
                          std::span<const std::string> mentioned = {}, const std::string& encoding = {});

}  // namespace fanfold::detail

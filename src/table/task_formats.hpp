// The parser for each format of task file. task_file.cpp chooses between them.
#pragma once

#include "table/scan.hpp"
#include "table/task_table.hpp"

namespace fanfold::detail {

/// `content` is UTF-8 with LF line ends. `usual_separator` is the one that the file's extension suggests.
TaskTable parse_csv_tasks(std::string_view content, const std::string& name, char usual_separator,
                          Names mentioned);

/// `content` is UTF-8 with LF line ends, and holds one list of tasks, or tasks one after another.
/// With `is_json_lines`, a lone list is one task.
TaskTable parse_json_tasks(std::string_view content, const std::string& name, bool is_json_lines);

}  // namespace fanfold::detail

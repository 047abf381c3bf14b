#pragma once

#include "table/scan.hpp"
#include "table/task_table.hpp"

namespace fanfold::detail {

/// `content` is UTF-8 with LF line ends. `usual_separator` is the one that the file's extension suggests.
TaskTable parse_csv_tasks(std::string_view content, const std::string& name, char usual_separator,
                          Names mentioned);

}  // namespace fanfold::detail

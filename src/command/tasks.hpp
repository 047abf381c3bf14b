#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "command/map_request.hpp"

namespace fanfold::detail {

struct Tasks {
  /// Each item is a list of texts, one per column.
  std::unique_ptr<ItemSource> items;
  /// The names from a task file.
  std::vector<std::string> columns;
  /// How many columns each task has, if that is known.
  std::optional<std::size_t> width;
};

/// Opens every source and checks what can be checked at once. The command helps to find a file's header.
Tasks open_tasks(const TaskOptions& options, std::string_view command);

}  // namespace fanfold::detail

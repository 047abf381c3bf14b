// Builds the tasks of `fanfold map` from `:::` words, input lines, `--count` or a task file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "command/key_table.hpp"
#include "command/map_request.hpp"
#include "command/shell/command_template.hpp"

namespace fanfold::detail {

/// Each item is a list of texts, one per column.
class TaskSource : public ItemSource {
 public:
  void set_key_table(KeyTable& keys) { keys_ = &keys; }

 protected:
  void add(ItemBlock& block, List columns) const;

 private:
  KeyTable* keys_ = nullptr;
};

struct Tasks {
  std::unique_ptr<TaskSource> items;
  /// The names from a task file.
  std::vector<std::string> columns;
  /// How many columns each task has, if that is known.
  std::optional<std::size_t> width;
  /// Null without `--by`. The table grows as items are read.
  std::unique_ptr<KeyTable> keys;
};

/// Opens every source and checks what can be checked at once. The command helps to find a file's header.
Tasks open_tasks(const TaskOptions& options, std::string_view command);

/// Throws `InvalidInput` if the command names a column that the tasks lack.
void check_placeholders(const CommandTemplate& command, const Tasks& tasks);

}  // namespace fanfold::detail

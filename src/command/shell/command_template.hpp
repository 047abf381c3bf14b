#pragma once

#include <string>
#include <vector>

#include "command/shell/script.hpp"

namespace fanfold::detail {

/// Turns a task's values into a line for the shell, in which they are text and never code.
class CommandTemplate {
 public:
  /// A command with no placeholder gets `{}` at its end. With no command, or `{}` alone, the values are the
  /// command. Throws `InvalidInput` for a placeholder that cannot be meant.
  CommandTemplate(std::string_view command, std::span<const std::string> columns, Dialect dialect);

  /// Throws `InvalidInput` for a value that cannot be made safe where it would stand. `lead` is shell text
  /// that goes right before the command's first word.
  std::string render(const TaskValues& task, const std::string& lead = "") const;

  /// As in `Script`.
  const std::vector<std::vector<std::string>>& commands() const { return script_.commands; }
  const std::string& unquoted_braces() const { return script_.unquoted_braces; }
  /// How many columns a task needs for every numbered placeholder to have a value.
  std::size_t columns_needed() const;
  /// Whether a placeholder stands for the task's seed.
  bool uses_seed() const;

 private:
  bool values_are_command_;
  Script script_;
};

}  // namespace fanfold::detail

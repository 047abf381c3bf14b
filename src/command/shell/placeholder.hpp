#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fanfold/outcome.hpp"

namespace fanfold::detail {

/// All that a placeholder can stand for in one task.
struct TaskValues {
  std::vector<std::string> columns;
  Index index = 0;
  unsigned slot = 0;
  std::uint32_t seed = 0;
};

struct Placeholder {
  enum class Source : std::uint8_t { columns, number, slot, seed };
  enum class Part : std::uint8_t { whole, no_extension, basename, folder, stem };

  Source source = Source::columns;
  /// From 1, or from the end if negative. 0 means every column.
  int column = 0;
  Part part = Part::whole;

  /// One text per column that it names, so none for a column that the task lacks.
  std::vector<std::string> values(const TaskValues& task) const;
};

/// Reads what stands between two braces, and gives none if it is to stay as typed. Throws `InvalidInput`
/// for a reserved name, and for one that looks like a misspelt column.
std::optional<Placeholder> parse_placeholder(std::string_view name, std::span<const std::string> columns);

/// Whatever the command has in braces that could name a column.
std::vector<std::string> names_in_braces(std::string_view command);

/// A warning for each name in braces that stays as typed, though it was probably meant as a placeholder.
std::vector<std::string> misspelt_placeholder_warnings(std::string_view command,
                                                       std::span<const std::string> columns);

}  // namespace fanfold::detail

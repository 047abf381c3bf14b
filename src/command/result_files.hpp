#pragma once

#include <span>
#include <string>

#include "command/key_table.hpp"
#include "command/map_request.hpp"
#include "table/writers.hpp"

namespace fanfold::detail {

/// Throws unless each `-o` file has a format that fits the run and can be written, and no output is also an
/// input.
void check_output_paths(const MapRequest& request);

/// Throws unless a file can be put there.
void check_replaceable(const std::string& path);

/// What a map has come to, with the names for its parts.
struct MapResult {
  /// For a fold that has a value.
  Sheet sheet() const;
  /// Replaces the file atomically, in the format that its name ends in.
  void write_to(const std::string& path) const;

  const RunReport& report;
  const FoldSpec& fold;
  /// The names of the columns that the tasks printed.
  std::vector<std::string> header;
  /// Null without `--by`.
  const KeyTable* keys = nullptr;
};

}  // namespace fanfold::detail

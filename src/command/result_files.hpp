#pragma once

#include <span>
#include <string>

#include "command/map_request.hpp"

namespace fanfold::detail {

/// Throws unless every `-o` file has a known format and can be written, and no output would replace an input
/// or another output. Makes the run folder if an output lies in it.
void check_output_paths(const MapRequest& request);

/// Replaces the file atomically, in the format that its extension names.
void write_result_file(const std::string& path, const RunReport& report, FoldKind fold,
                       std::span<const std::string> header);

}  // namespace fanfold::detail

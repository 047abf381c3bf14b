#pragma once

#include <string>
#include <vector>

#include "command/command_workload.hpp"
#include "command/map_request.hpp"

namespace fanfold::detail {

/// Adds to `run` what must stay the same while this command runs, and for it to resume.
void identify_command(const MapRequest& request, const std::vector<std::string>& columns,
                      const CommandSpec& spec, RunSpec& run);

}  // namespace fanfold::detail

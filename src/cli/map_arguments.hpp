#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/flag_table.hpp"
#include "command/map_request.hpp"

namespace fanfold::detail {

/// Reads `COMMAND... [::: ARG...]... [:::: FILE...]...` into the request, and refuses what then conflicts.
void read_operands(std::span<const std::string> operands, MapRequest& request);

/// Warnings for the operands that look like Fanfold's own flags. `own_words` are those that came before.
std::vector<std::string> misplaced_flags(std::span<const std::string> own_words,
                                         std::span<const std::string> operands,
                                         const FlagLookup& takes_value);

}  // namespace fanfold::detail

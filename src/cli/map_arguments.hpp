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

/// Throws `InvalidInput` for an operand that looks like one of Fanfold's own flags, unless `--` is among the
/// `own_words`, which came before.
void refuse_misplaced_flags(std::span<const std::string> own_words, std::span<const std::string> operands,
                            const FlagLookup& takes_value);

}  // namespace fanfold::detail

#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "command/map_request.hpp"

namespace fanfold::detail {

/// Whether a flag takes a value, or none if there is no such flag.
using FlagLookup = std::function<std::optional<bool>(const std::string& flag)>;

/// Takes the leading flags off `arguments`, since those after the command's first word are the command's
/// own. In the result each flag and each value is a word by itself.
std::vector<std::string> take_flags(std::span<const std::string>& arguments, const FlagLookup& takes_value);

/// Reads `COMMAND... [::: ARG...]... [:::: FILE...]...` into the request, and refuses what then conflicts.
void read_operands(std::span<const std::string> operands, MapRequest& request);

/// Warnings for the operands that look like Fanfold's own flags. `own_words` are those that came before.
std::vector<std::string> misplaced_flags(std::span<const std::string> own_words,
                                         std::span<const std::string> operands,
                                         const FlagLookup& takes_value);

}  // namespace fanfold::detail

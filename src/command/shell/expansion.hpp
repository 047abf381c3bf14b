#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fanfold::detail {

/// The words that the shell will make of a typed one in `directory`, as far as quotes, `~`, the environment's
/// variables and `$(pwd)` decide it. If more does, such as a placeholder or a pattern, that is one empty
/// word.
std::vector<std::string> expand_word(std::string_view typed, const std::string& directory);

}  // namespace fanfold::detail

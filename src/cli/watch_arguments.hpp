#pragma once

#include <span>
#include <string>

namespace fanfold::detail {

inline constexpr const char* watch_summary = "Show a run or a tally as it goes, in the terminal or on a page";

/// `fanfold watch`, given the words after that. Returns the exit status.
int watch_from_arguments(std::span<const std::string> arguments);

}  // namespace fanfold::detail

#pragma once

#include <span>
#include <string>

namespace fanfold::detail {

inline constexpr const char* launch_summary = "Start a group of workers and servers, and watch over them";

/// Takes the words after `fanfold launch`, and returns the exit status.
int launch_from_arguments(std::span<const std::string> arguments);

}  // namespace fanfold::detail

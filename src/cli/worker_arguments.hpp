#pragma once

#include <span>
#include <string>

namespace fanfold::detail {

inline constexpr const char* worker_summary = "Run the tasks of a map or a pool on Redis on this host";

/// Takes the words after `fanfold worker`, and returns the exit status.
int worker_from_arguments(std::span<const std::string> arguments);

}  // namespace fanfold::detail

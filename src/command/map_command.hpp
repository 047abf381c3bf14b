#pragma once

#include "command/map_request.hpp"

namespace fanfold::detail {

/// The exit status for anything that is not a task's failure or an interrupt.
inline constexpr int error_status = 255;

/// Does all of `fanfold map`, reports its own errors, and returns the exit status.
int run_map(MapRequest request);

}  // namespace fanfold::detail

#pragma once

#include "launch/request.hpp"

namespace fanfold::detail {

/// Does all of `fanfold launch`, and returns the exit status. The caller must have no other thread, and is
/// left with its interrupts blocked.
int run_launch(const LaunchRequest& request);

}  // namespace fanfold::detail

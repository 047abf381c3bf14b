// The top level of `fanfold map`: checks the request, starts a pool, executes the run, and writes its
// results.
#pragma once

#include "command/map_request.hpp"
#include "os/program.hpp"

namespace fanfold::detail {

/// Does all of `fanfold map`, reports its own errors, and returns the exit status.
int run_map(MapRequest request);

}  // namespace fanfold::detail

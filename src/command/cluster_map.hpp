#pragma once

#include "command/map_request.hpp"

namespace fanfold::detail {

/// Does all of `fanfold map --cluster`, for the caller and again inside the batch job. `typed` is the command
/// line after `fanfold`, and `flags` its flags and their values, a word each.
int run_map_on_cluster(MapRequest request, const std::vector<std::string>& typed,
                       const std::vector<std::string>& flags);

}  // namespace fanfold::detail

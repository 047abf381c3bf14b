#pragma once

#include "engine/mesh.hpp"

namespace fanfold::detail {

/// Completes the options from what a launcher has put in the environment. Throws `InvalidInput`.
Place find_place(const JoinOptions& options);

}  // namespace fanfold::detail

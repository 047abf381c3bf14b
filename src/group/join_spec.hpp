#pragma once

#include "transport/mesh.hpp"

namespace fanfold::detail {

struct Destination {
  std::string engine;
  JoinSpec place;
};

/// Completes the options from what a launcher has put in the environment. Throws `InvalidInput`.
Destination find_destination(const JoinOptions& options);

}  // namespace fanfold::detail

// The results of tasks that are not folded, as they travel from a runner to the caller.
#pragma once

#include "base/packet.hpp"
#include "base/range.hpp"

namespace fanfold::detail {

/// The results of consecutive tasks. Each call of `decode` on `values` reads the next result.
struct Results {
  Range range;
  Packet values;
};

}  // namespace fanfold::detail

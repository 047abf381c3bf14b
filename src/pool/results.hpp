#pragma once

#include "base/packet.hpp"
#include "base/range.hpp"

namespace fanfold::detail {

/// The results of consecutive tasks: one `decode` each.
struct Results {
  Range range;
  Packet values;
};

}  // namespace fanfold::detail

#pragma once

#include <cstdint>

namespace fanfold::detail {

/// Never reused, so that news of a lost member cannot be taken for its successor's.
using MemberId = std::uint32_t;

}  // namespace fanfold::detail

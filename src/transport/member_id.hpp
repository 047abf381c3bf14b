// The number that identifies a member within its job.
#pragma once

#include <cstdint>

namespace fanfold::detail {

/// Ids are never reused, so a late message from a lost member cannot be attributed to its replacement.
using MemberId = std::uint32_t;

}  // namespace fanfold::detail

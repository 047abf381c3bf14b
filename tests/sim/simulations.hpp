// The simulations. Each throws `Violation` at the first broken promise, and can print a trace of what
// happens.
#pragma once

#include "sim/world.hpp"

namespace fanfold::detail::sim {

/// A pool across hosts, with one or two runs.
Tale simulate_pool(std::uint64_t seed, bool tells);
/// One sum on hosts of one runner each, which is the hardest case for their coordinator.
Tale simulate_large_pool(unsigned workers, std::uint64_t tasks);
/// A group's rounds of agreement.
Tale simulate_group(std::uint64_t seed, bool tells);

}  // namespace fanfold::detail::sim

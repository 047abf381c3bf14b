#pragma once

#include <cstdint>

#include "experiment.hpp"

namespace atom {

/// One solution of Gisin and Percival's quantum state diffusion equation,
///
///   d psi = (-i H + <L>* L - L^+ L / 2 - |<L>|^2 / 2) psi dt + (L - <L>) psi d xi,
///
/// where xi is a complex Wiener process with mean |d xi|^2 = dt. The mean over seeds solves the master
/// equation.
Table simulate_trajectory(const Experiment& experiment, std::uint64_t seed);

}  // namespace atom

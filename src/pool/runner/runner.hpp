#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "pool/workload.hpp"

namespace fanfold::detail {

class ControlBlock;

/// The life of a runner: serves batches until its coordinator leaves.
void serve_batches(Workload& workload, Fd endpoint, ControlBlock& control_block, unsigned slot,
                   Duration liveness);

}  // namespace fanfold::detail

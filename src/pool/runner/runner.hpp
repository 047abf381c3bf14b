// The runner: the process that runs tasks, one at a time, and folds the results of each batch.
#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "pool/workload.hpp"

namespace fanfold::detail {

class ControlBlock;

/// Runs batches until the pool disconnects, or until a task ends the runner.
void serve_batches(Workload& workload, Fd endpoint, ControlBlock& control_block, unsigned slot,
                   Duration liveness);

}  // namespace fanfold::detail

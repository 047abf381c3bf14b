#pragma once

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "map/workload.hpp"

namespace fanfold::detail {

class Slate;

/// The life of a runner: serves batches until its coordinator leaves.
void serve_batches(Workload& workload, Fd invitation, Slate& slate, unsigned slot, Duration liveness);

}  // namespace fanfold::detail

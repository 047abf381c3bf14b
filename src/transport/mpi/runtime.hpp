#pragma once

#include "transport/mpi/fabric.hpp"

// The one MPI of this process. The first call loads it, and initialises it if nobody has. Only then is it
// also finalised here, at exit. Both calls are collective, do not wait, and throw `EngineLost`.
namespace fanfold::detail {

/// The same each time.
std::shared_ptr<MpiFabric> world_fabric();

/// A new one, which the caller must `end`.
std::shared_ptr<MpiFabric> fabric_over(FanfoldMpiHandle comm);

}  // namespace fanfold::detail

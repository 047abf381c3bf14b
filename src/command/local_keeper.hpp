#pragma once

#include "map/pool_spec.hpp"

namespace fanfold::detail {

/// The program on this host that can run the tasks of a coordinator with this keeper. Throws `InvalidInput`
/// if there is none.
ExecutedKeeper local_keeper(const ExecutedKeeper& wanted);

}  // namespace fanfold::detail

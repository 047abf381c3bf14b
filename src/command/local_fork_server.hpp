#pragma once

#include "pool/pool_spec.hpp"

namespace fanfold::detail {

/// The program on this host that can run the tasks of a coordinator with this fork server. Throws
/// `InvalidInput` if there is none.
ExecutedForkServer local_fork_server(const ExecutedForkServer& wanted);

}  // namespace fanfold::detail

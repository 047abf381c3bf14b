#pragma once

#include "fanfold/run.hpp"
#include "pool/pool_spec.hpp"

// The two ways in which a runner comes by C++ functions.
namespace fanfold::detail {

/// Runners are forks, and call the caller's own functions.
ForkedForkServer forked_fork_server(const ErasedRun& run);

/// Runners are fresh copies of this program, and look functions up by name.
ExecutedForkServer executed_fork_server();

/// For `Workload::load`. Throws `InvalidInput` if a fresh copy of the program would not know a name.
Value named_program(const std::string& task, const std::string& merge = {});

}  // namespace fanfold::detail

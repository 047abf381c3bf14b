// How runners get the user's C++ functions: by inheriting them in a fork, or by looking up registered names.
#pragma once

#include "fanfold/run.hpp"
#include "pool/pool_spec.hpp"

namespace fanfold::detail {

/// Runners are forks, and call the caller's own functions.
ForkedForkServer forked_fork_server(const ErasedRun& run);

/// Runners are fresh copies of this program, and look functions up by name.
ExecutedForkServer executed_fork_server();

/// The definition that `Workload::load` takes. Throws `InvalidInput` if a fresh copy of the program would not
/// know the task or the merge by its name.
Value named_program(const std::string& task, const std::string& merge = {});

}  // namespace fanfold::detail

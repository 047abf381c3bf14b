#pragma once

#include "transport/mesh.hpp"

namespace fanfold::detail {

/// Finds or starts a job on this machine, and waits for its first team to be complete, or as a newcomer for a
/// later one to admit this process.
Admission enter_shm_job(const JoinSpec& place, Deadline& deadline);

}  // namespace fanfold::detail

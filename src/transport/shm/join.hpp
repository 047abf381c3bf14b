#pragma once

#include "transport/cell_observer.hpp"

namespace fanfold::detail {

/// Finds or starts a job on this machine, and waits for its first team to be complete, or as a newcomer for a
/// later one to admit this process.
Admission enter_shm_job(const JoinSpec& spec, Deadline& deadline);

/// Null if the job does not answer at once.
std::unique_ptr<CellObserver> open_shm_cell_observer(const std::string& job, const std::string& cell_store);

}  // namespace fanfold::detail

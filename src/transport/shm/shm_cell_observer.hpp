#pragma once

#include "transport/cell_observer.hpp"

namespace fanfold::detail {

/// Null if the job does not answer at once.
std::unique_ptr<CellObserver> open_shm_cell_observer(const std::string& job, const std::string& cell_store);

}  // namespace fanfold::detail

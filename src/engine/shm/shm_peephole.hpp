#pragma once

#include "engine/peephole.hpp"

namespace fanfold::detail {

/// Null if the job does not answer at once.
std::unique_ptr<Peephole> open_shm_peephole(const std::string& job, const std::string& shelf);

}  // namespace fanfold::detail

#pragma once

#include "journal/run_record.hpp"

namespace fanfold::detail {

/// Throws `RunMismatch` unless `given` may resume the stored run. Returns whether force was needed.
bool check_same_run(const std::string& folder, const RunRecord& stored, const RunIdentity& given);

}  // namespace fanfold::detail

#pragma once

#include "journal/run_record.hpp"

namespace fanfold::detail {

/// Throws `RunMismatch` unless `given` may resume the stored run. Returns whether it differs all the same.
bool check_same_run(const std::string& folder, const RunRecord& stored, const RunIdentity& given,
                    std::vector<std::string>& warnings);

}  // namespace fanfold::detail

// Compares the fingerprint of a stored run with that of a call that would resume it.
#pragma once

#include "journal/run_record.hpp"

namespace fanfold::detail {

/// Throws `RunMismatch` unless `given` may resume the stored run. Returns the fingerprint to store: the given
/// fingerprint, with the stored run's outputs still marked as outputs.
std::vector<FingerprintField> check_same_run(const std::string& folder, const RunRecord& stored,
                                             const RunIdentity& given, std::vector<std::string>& warnings);

/// A stricter test, for picking a run out of several: no field has changed, and `given` has every stored
/// field.
bool is_same_run(const RunRecord& stored, const RunIdentity& given);

}  // namespace fanfold::detail

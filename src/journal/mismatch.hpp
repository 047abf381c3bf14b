#pragma once

#include "journal/run_record.hpp"

// Compares the fingerprint fields of a stored run with those of a call that would resume it.
namespace fanfold::detail {

/// Throws `RunMismatch` unless `given` may resume the stored run. Returns the fingerprint fields to store:
/// the given ones, in which the stored run's outputs stay marked.
std::vector<FingerprintField> check_same_run(const std::string& folder, const RunRecord& stored,
                                             const RunIdentity& given, std::vector<std::string>& warnings);

/// For finding a run among others: nothing has changed, and every stored fingerprint field could be compared.
bool is_same_run(const RunRecord& stored, const RunIdentity& given);

}  // namespace fanfold::detail

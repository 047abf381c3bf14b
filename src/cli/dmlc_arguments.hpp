#pragma once

#include <span>
#include <string>

namespace fanfold::detail {

inline constexpr const char* dmlc_summary = "Run an XGBoost or ps-lite job, with the flags of dmlc-submit";

/// Takes what follows `fanfold dmlc-submit`, and returns the exit status.
int dmlc_submit_from_arguments(std::span<const std::string> arguments);

}  // namespace fanfold::detail

#pragma once

#include "launch/doctor.hpp"

namespace fanfold::detail {

/// What `fanfold doctor` prints, without `--json` and with it.
std::string checkup_text(const Checkup& checkup);
std::string checkup_json(const Checkup& checkup);

}  // namespace fanfold::detail

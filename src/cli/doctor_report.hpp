#pragma once

#include "launch/doctor.hpp"

namespace fanfold::detail {

/// What `fanfold doctor` prints, without `--json` and with it.
std::string doctor_report_text(const DoctorReport& doctor_report);
std::string doctor_report_json(const DoctorReport& doctor_report);

}  // namespace fanfold::detail

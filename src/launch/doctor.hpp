#pragma once

#include <string>
#include <vector>

namespace fanfold::detail {

/// Whether one engine, launcher or scheduler can be used on this machine.
struct Diagnosis {
  std::string name;
  bool works = false;
  /// What was found, or else what is wrong and how to mend it.
  std::string detail;
};

struct DoctorReport {
  std::vector<Diagnosis> engines;
  std::vector<Diagnosis> launchers;
  std::vector<Diagnosis> schedulers;
};

/// It contacts no server but the one that `FANFOLD_ENGINE` names.
DoctorReport examine_machine();

}  // namespace fanfold::detail

// The checks behind `fanfold doctor`: which engines, launchers and batch schedulers work on this machine.
#pragma once

#include <string>
#include <vector>

namespace fanfold::detail {

/// Whether one engine, launcher or scheduler can be used on this machine.
struct Diagnosis {
  std::string name;
  bool works = false;
  /// What was found if it works. Otherwise what is wrong, and how to mend it.
  std::string detail;
};

struct DoctorReport {
  std::vector<Diagnosis> engines;
  std::vector<Diagnosis> launchers;
  std::vector<Diagnosis> schedulers;
};

/// Contacts no server except the Redis server that `FANFOLD_ENGINE` names.
DoctorReport examine_machine();

}  // namespace fanfold::detail

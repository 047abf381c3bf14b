// Finds and loads an MPI library and Fanfold's plug-in for it at run time, so that Fanfold itself links no
// MPI.
#pragma once

#include <vector>

#include "os/mpi_launcher.hpp"
#include "transport/mpi/plugin/mpi_plugin.hpp"

namespace fanfold::detail {

struct LoadedMpi {
  const FanfoldMpi& calls;
  const MpiFamily& family;
  std::string library;

  /// Such as "MPICH (/usr/lib/libmpich.so.12)".
  std::string name() const;
  std::string explain(int error) const;
};

/// Loads the plug-in for the MPI that is in this process already, or else for the launcher's, with its
/// library. Throws `EngineLost`.
LoadedMpi load_mpi(const std::optional<MpiLauncher>& launcher);

struct MpiPluginReport {
  /// "Open MPI" or "MPICH".
  std::string family;
  /// Empty if there is no plug-in for the family.
  std::string path;
  /// The MPI library that it would use. Empty if there is a `problem`.
  std::string library;
  /// What is missing, and how to get it.
  std::string problem;
};

/// Returns a report for each family of MPIs, without initialising MPI.
std::vector<MpiPluginReport> survey_mpi_plugins();

}  // namespace fanfold::detail

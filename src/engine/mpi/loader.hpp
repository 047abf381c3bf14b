#pragma once

#include "engine/mpi/launcher.hpp"
#include "engine/mpi/plugin/mpi_plugin.hpp"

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

}  // namespace fanfold::detail

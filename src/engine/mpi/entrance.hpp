#pragma once

#include "engine/remote/wire.hpp"

namespace fanfold::detail {

struct MpiLaunch {
  unsigned rank = 0;
  unsigned size = 1;
};

/// From the variables of mpirun or srun alone, without loading MPI. Nothing with no launcher, in the shell of
/// a batch script, in a task, or in a member that `fanfold launch` started.
std::optional<MpiLaunch> mpi_launch();

/// Whether a child must not inherit this variable: with it, the child's own MPI would take this rank's place.
bool is_mpi_variable(std::string_view name);

/// A wire that is not started yet. All ranks of the world call this, equally often and in the same order. A
/// member's id is its rank, and each hears every hello, in rank order, before anything else. A rank that
/// ended before this call is never heard of. Throws `Timeout` at the deadline, and `EngineLost` if MPI cannot
/// be used.
std::shared_ptr<Wire> open_mpi_wire(ByteView hello, Deadline& deadline);

/// As `enter_shm_job`, for the ranks of `comm` or else of the world.
Admission enter_mpi_job(const Place& place, const std::optional<Communicator>& comm, Deadline& deadline);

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

/// One for each family. It does not initialise MPI.
std::vector<MpiPluginReport> survey_mpi_plugins();

}  // namespace fanfold::detail

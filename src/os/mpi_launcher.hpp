#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace fanfold::detail {

/// MPIs that share a binary interface.
struct MpiFamily {
  const char* name;
  const char* plugin;
  std::array<const char*, 2> libraries;
};

inline constexpr MpiFamily open_mpi_family{"Open MPI", "mpi-openmpi.so", {"libmpi.so.40", nullptr}};
inline constexpr MpiFamily mpich_family{"MPICH", "mpi-mpich.so", {"libmpi.so.12", "libmpich.so.12"}};

/// What mpirun or srun has told this process.
struct MpiLauncher {
  /// Null for srun, which starts either.
  const MpiFamily* family = nullptr;
  std::int64_t rank = 0;
  std::int64_t size = 1;
  bool is_on_one_host = true;
  /// The same for all ranks of this launch, and for no other. Across hosts there may be none.
  std::optional<std::string> job;

  /// Such as "MPICH's mpirun".
  std::string name() const;
};

/// Throws `InvalidInput` for a variable that is no number.
std::optional<MpiLauncher> find_mpi_launcher();

/// Where the MPI is installed whose mpirun started this process, or else the one on PATH.
std::optional<std::string> mpi_prefix();

struct MpiLaunch {
  unsigned rank = 0;
  unsigned size = 1;
};

/// From the variables of mpirun or srun alone, without loading MPI. Nothing with no launcher, in the shell of
/// a batch script, in a task, or in a member that `fanfold launch` started.
std::optional<MpiLaunch> mpi_launch();

/// Whether a child must not inherit this variable: with it, the child's own MPI would take this rank's place.
bool is_mpi_variable(std::string_view name);

}  // namespace fanfold::detail

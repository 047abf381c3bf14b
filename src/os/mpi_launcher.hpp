// Finds out, from the environment alone, whether mpirun or srun has started this process, and with which
// rank.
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
  /// A job name that all ranks of this launch share, and no other launch has. Across hosts MPICH offers none.
  std::optional<std::string> job;

  /// Such as "MPICH's mpirun".
  std::string name() const;
};

/// Throws `InvalidInput` for a variable that is no number.
std::optional<MpiLauncher> find_mpi_launcher();

/// The installation prefix of the MPI whose mpirun started this process, or else of the mpirun on PATH.
std::optional<std::string> mpi_prefix();

struct MpiLaunch {
  unsigned rank = 0;
  unsigned size = 1;
};

/// This process's rank and size under mpirun or srun, without loading MPI. Returns nothing without such a
/// launcher, in the shell of a batch script, in a task, and in a member that `fanfold launch` started.
std::optional<MpiLaunch> mpi_launch();

/// Whether a child must not inherit this variable, because the child's own MPI would then connect as this
/// rank.
bool is_mpi_variable(std::string_view name);

}  // namespace fanfold::detail

#pragma once

#include <optional>
#include <string>

namespace fanfold::detail {

/// Open MPI's, or else Hydra, which MPICH and its relatives share.
struct Mpirun {
  bool is_open_mpi = false;
  bool has_ulfm = false;
};

/// From what `--version` prints.
std::optional<Mpirun> recognise_mpirun(std::string_view version);
/// Throws `InvalidInput` for one of another kind.
Mpirun identify_mpirun(const std::string& path);

/// All that a launcher prints for one flag.
std::string answer_of(const std::string& program, const std::string& flag);

}  // namespace fanfold::detail

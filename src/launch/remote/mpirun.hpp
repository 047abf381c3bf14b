#pragma once

#include "base/program.hpp"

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

/// All that a short command prints. Throws `InvalidInput` if it cannot run or does not end soon.
std::string answer_of(const Invocation& question);

}  // namespace fanfold::detail

#pragma once

#include "launch/plan.hpp"

namespace fanfold::detail {

/// A program that starts node daemons: ssh, mpirun or srun. Its arguments hold nothing of the job's.
struct RemoteLauncher {
  /// Such as "ssh to h1".
  std::string name;
  Invocation invocation;
  /// Whose processes it leads to.
  std::vector<unsigned> ranks;
  /// If set, it starts a node daemon for each rank, which finds its own in this variable and calls back.
  /// Otherwise it starts one for all, which talks on the remote launcher's standard streams.
  std::string rank_variable;
  /// Whether it may rightly wait for ever, as in a queue.
  bool may_queue = false;
  /// Whether MPI's ranks go on, or else at least end, only if a killed one's node daemon dies the same way.
  bool must_see_kills = false;
  /// If set, its node daemons read the connect info from this file, and each waits in the queue by itself.
  std::string connect_info_file;
};

/// None for a local job. It asks mpirun what it is. Throws `InvalidInput` for a launcher that is missing or
/// unknown.
std::vector<RemoteLauncher> remote_launchers_for(const Plan& plan);

/// Open MPI's, or else Hydra, which MPICH and its relatives share.
struct Mpirun {
  bool is_open_mpi = false;
  bool has_ulfm = false;
};

/// From what `--version` prints.
std::optional<Mpirun> recognise_mpirun(std::string_view version);

/// Up to the host's name. It never asks a question, and leaves the checking of host keys as it is.
std::vector<std::string> ssh_words(const Host& host);

}  // namespace fanfold::detail

// `dmlc-submit`, built on the launcher: it adds the DMLC variables, and runs XGBoost's tracker or ps-lite's
// scheduler.
#pragma once

#include "launch/launch.hpp"

namespace fanfold::detail {

/// `dmlc-submit` as it was typed, without the flags that its clusters ignore.
struct DmlcRequest {
  /// The command, the numbers of processes, the cluster type, and the other flags that the launcher handles.
  LaunchRequest launch;
  std::optional<std::string> host_ip;
  std::optional<std::string> sync_folder;
  std::optional<unsigned> worker_nodes;
  std::optional<unsigned> server_nodes;
  bool is_debugging = false;
};

/// dmlc-submit's names for the ways to launch, in the order of `Via`.
inline constexpr std::array dmlc_cluster_names = {"local", "mpi", "slurm", "ssh", "sge"};

/// Returns the exit status. The conditions of `run_launch` apply.
int run_dmlc_submit(DmlcRequest request);

}  // namespace fanfold::detail

#pragma once

#include "launch/launch.hpp"

namespace fanfold::detail {

/// `dmlc-submit` as it was typed, without the flags that its clusters ignore.
struct DmlcRequest {
  /// Its command, counts, way, host file, variables, job name, retries and log.
  LaunchRequest launch;
  std::optional<std::string> host_ip;
  std::optional<std::string> sync_folder;
  std::optional<unsigned> worker_nodes;
  std::optional<unsigned> server_nodes;
  bool is_debugging = false;
};

/// dmlc-submit's names for the ways to launch, in the order of `Via`.
inline constexpr std::array dmlc_cluster_names = {"local", "mpi", "slurm", "ssh", "sge"};

/// As `run_launch`.
int run_dmlc_submit(DmlcRequest request);

}  // namespace fanfold::detail

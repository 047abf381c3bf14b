// The node daemon runs and watches a job's processes on one host, on the launcher's behalf. It has the role
// of Open MPI's orted and of Hydra's proxy.
#pragma once

namespace fanfold::detail {

/// Runs `fanfold node-daemon`, the command that ssh, mpirun or srun starts, and returns its exit status.
int run_node_daemon();

}  // namespace fanfold::detail

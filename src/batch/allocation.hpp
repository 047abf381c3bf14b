#pragma once

#include "batch/job_folder.hpp"
#include "launch/host_file.hpp"

namespace fanfold::detail {

/// The hosts and slots in Grid Engine's `PE_HOSTFILE`. Throws `InvalidInput` with the line.
std::vector<Host> parse_grid_engine_hosts(const std::string& content);

/// Inside a batch job: the command that starts `rank` once for each process that the job was given. `scratch`
/// is a file that it may write.
std::vector<std::string> command_for_allocation(const JobDescription& description,
                                                std::vector<std::string> rank, const std::string& scratch);

/// `CLUSTERJOB_ID` and its kin.
Variables clusterjob_variables(const Scheduler& scheduler);

}  // namespace fanfold::detail

#pragma once

#include "batch/job_folder.hpp"

namespace fanfold::detail {

/// Inside a batch job: the command that starts `rank` once for each process that the job was given. `scratch`
/// is a file that it may write.
std::vector<std::string> command_for_allocation(const Record& description, std::vector<std::string> rank,
                                                const std::string& scratch);

/// `CLUSTERJOB_ID` and its kin.
Variables clusterjob_variables(const Scheduler& scheduler);

}  // namespace fanfold::detail

#pragma once

#include "batch/job_folder.hpp"

// A map that sends files runs in a folder of the job's, where they lie over the entries of `rootdir/workdir`.
// So they change nothing there, and two jobs may have different versions.
namespace fanfold::detail {

/// Where the job's processes start.
std::string starting_directory(const JobFolder& folder, const JobDescription& description);

/// Links those entries of the directory that no sent file hides.
void lay_over_directory(const JobFolder& folder, const JobDescription& description);

/// Moves what tasks have written there to the directory.
void rescue_written_files(const JobFolder& folder, const JobDescription& description);

}  // namespace fanfold::detail

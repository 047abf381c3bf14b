#pragma once

#include "batch/cluster_file.hpp"
#include "batch/job_records.hpp"
#include "batch/scheduler.hpp"

namespace fanfold::detail {

/// Where jobs' folders lie, below the cluster's directory. Directives name it relative to that, since
/// schedulers differ in how they take a path with spaces.
inline constexpr std::string_view jobs_folder = ".fanfold-jobs";

/// All of a cluster file that the cluster's side needs, as the start of a job's *description*. That also gets
/// the job's `id`, `kind`, `argument`s and `variable`s, and from the login agent the `directory`, `program`
/// and `python`.
JobDescription describe_cluster(const ClusterFile& cluster);

const Scheduler& scheduler_of(const JobDescription& description);

/// It holds nothing of the user's command, so no scheduler or shell can misread that. csh can run it too.
std::string job_script(const JobDescription& description, unsigned attempt);

}  // namespace fanfold::detail

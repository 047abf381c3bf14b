#pragma once

#include "batch/cluster_file.hpp"
#include "batch/job_records.hpp"
#include "fanfold/outcome.hpp"
#include "journal/identity.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

inline constexpr const char* handle_name = "fanfold-job";

/// What a caller wants run in a batch job.
struct Submission {
  JobKind kind = JobKind::command;
  /// A whole command, or what follows `fanfold` or `python`.
  std::vector<std::string> arguments;
  /// Files for the job's folder `in`.
  Record inputs;
  /// The caller's own, which tasks find where they start.
  SentFiles files;
  /// More files for `in/sent`, by their paths within it. Those in `files` lie among the ones above.
  Record code;
  /// Equal for the same call. A command has none, and is a new job each time.
  RunIdentity identity;
  /// Where the handle and the result are kept. Empty for a folder in `.fanfold`.
  std::string run_dir;
  /// Where the tasks' folders go on this machine, if they have any.
  std::string task_dirs;
  std::optional<Index> tasks;
  /// The caller's `fanfold`, and for Python its interpreter, that one's version, and the packages that it
  /// needs.
  std::string program;
  std::string python;
  std::string python_version;
  std::vector<std::string> packages;
};

/// The record that the job's folder keeps.
JobDescription describe_job(const ClusterFile& cluster, const Submission& submission, const std::string& id);

/// All that the login agent needs to make that folder.
AgentRequest staging_request(const ClusterFile& cluster, const Submission& submission, const std::string& id);

/// What tells this call from another, as fields of a handle: a `fingerprint`, and each `field` of it.
HandleRecord identify_call(const ClusterFile& cluster, const Submission& submission);

/// The folder of this call's handle, for a call that names none. It may not exist yet.
std::string default_handle(const HandleRecord& call);

/// Throws `RunMismatch`, naming what has changed, unless `call` may go on with the handle's job. Returns the
/// fields `field` that the handle should have from now on.
std::vector<std::string> check_same_call(const std::string& folder, const HandleRecord& handle,
                                         const HandleRecord& call, bool force);

void set_fingerprint(HandleRecord& handle, std::vector<std::string> fields);

}  // namespace fanfold::detail

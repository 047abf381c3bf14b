#pragma once

#include "batch/cluster_file.hpp"
#include "batch/record.hpp"
#include "fanfold/outcome.hpp"
#include "journal/identity.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

inline constexpr const char* handle_name = "fanfold-job";

/// What a caller wants run in a batch job.
struct Submission {
  enum class Kind : std::uint8_t { command, map, python };

  Kind kind = Kind::command;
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
Record describe_job(const ClusterFile& cluster, const Submission& submission, const std::string& id);

/// All that the login agent needs to make that folder.
Record staging_request(const ClusterFile& cluster, const Submission& submission, const std::string& id);

/// What tells this call from another, as fields of a handle: a `fingerprint`, and each `field` of it.
Record identify_call(const ClusterFile& cluster, const Submission& submission);

/// The folder of this call's handle, for a call that names none. It may not exist yet.
std::string default_handle(const Record& call);

/// Throws `RunMismatch`, naming what has changed, unless `call` may go on with the handle's job. Returns the
/// fields `field` that the handle should have from now on.
std::vector<std::string> check_same_call(const std::string& folder, const Record& handle, const Record& call,
                                         bool force);

/// Whether the handle's fingerprint fields are those that journals of format 1 have.
bool has_format_1_fingerprint(const Record& handle);
void set_fingerprint(Record& handle, const std::vector<std::string>& fields);

}  // namespace fanfold::detail

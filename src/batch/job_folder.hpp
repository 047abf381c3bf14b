#pragma once

#include "batch/job_script.hpp"

namespace fanfold::detail {

/// A job's folder on the cluster, and the only account of the job. Each submission is an *attempt*.
///
///     description                 a record, as are the marks cancelled, started and resuming
///     in/, out/, run/, result     staged input, the run's output and journal, and all of out/ as one record
///     tasks/                      the tasks' folders, until the caller has them
///     1/, 2/, ...                 an attempt's script and logs, and its records claim, id, begun, exit, gone
///     and verdict
///
/// Any number of callers and the job itself may act on it at once. Making an attempt's folder is what
/// decides.
class JobFolder {
 public:
  /// How many attempts in a row may get no further before the job has failed.
  static constexpr int max_fruitless = 3;

  explicit JobFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  std::string file(std::string_view name) const { return path_ + "/" + std::string(name); }
  std::string file(unsigned attempt, std::string_view name) const;
  /// Throws if there is none.
  JobDescription description() const;
  unsigned attempts() const;
  /// As users know it: without the name of a server or a cluster.
  std::string latest_id() const;
  bool is_cancelled() const;
  /// The cause is `none` if the attempt has written no exit record.
  AttemptExit exit_of(unsigned attempt) const;

  /// Submits the attempt after `last`, unless another process has. `fruitless` counts those before it.
  void submit_after(unsigned last, std::int64_t fruitless) const;
  /// Finds out how the job stands, and resubmits it if that is due. Gives its `state`, `attempt`, `id`,
  /// `log`, and where they apply `word`, `status`, `message` and `progress`.
  JobStatus poll() const;
  void cancel() const;
  std::string logs() const;

  // The work folder: see work_folder.cpp.

  /// Where the job's processes start.
  std::string starting_directory(const JobDescription& description) const;
  /// Links into the work folder each entry of `rootdir/workdir` that no sent file hides.
  void link_shared_entries(const JobDescription& description) const;
  /// Moves the files that tasks have written in the work folder to `rootdir/workdir`.
  void move_written_files_out(const JobDescription& description) const;

 private:
  AttemptStatus assess(unsigned attempt) const;
  AttemptStatus assess_finished(unsigned attempt, const AttemptExit& exit) const;
  AttemptStatus resubmit_or_give_up(unsigned attempt, const std::string& how) const;
  std::optional<QueueState> queue_state(unsigned attempt) const;
  bool has_been_gone_for(unsigned attempt, Duration grace) const;
  std::string id_of(unsigned attempt) const;
  std::string log_of(unsigned attempt) const;
  std::int64_t tasks_settled() const;

  std::string path_;
};

/// Makes a folder, and any above it, of which the last is for this user alone.
void make_private_folder(const std::string& path);

/// Makes the descriptor `stream` append to a file.
void redirect_to_file(int stream, const std::string& path);

}  // namespace fanfold::detail

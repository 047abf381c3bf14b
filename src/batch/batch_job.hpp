#pragma once

#include <functional>

#include "batch/login_agent.hpp"
#include "batch/submission.hpp"

namespace fanfold::detail {

/// A batch job has ended without a result, or was cancelled.
class JobFailed : public Error {
 public:
  using Error::Error;
};

/// The caller's side of a batch job. Its handle is a folder on this machine.
class BatchJob {
 public:
  struct Caller {
    std::function<void(std::string_view)> print;
    std::function<void(const Progress&)> show_progress = [](const Progress&) {};
    Deadline::InterruptCheck check = nullptr;
  };

  /// Submits, unless the same call has done so before. A job that was seen to fail, or was cancelled, is
  /// submitted again and resumes.
  static BatchJob start(const ClusterFile& cluster, const Submission& submission, Caller caller);
  /// The script that `start` would submit, with the paths that this machine would have.
  static std::string preview(const ClusterFile& cluster, const Submission& submission);
  static bool is_handle(const std::string& folder);
  /// Throws `InvalidInput` unless it is one.
  BatchJob(const std::string& handle, Caller caller);

  const std::string& handle() const { return folder_; }
  /// Asks the cluster once, unless the job is known to have ended.
  JobStatus status();
  /// Until it has ended in any way. Throws `Timeout`, and `Error` if the cluster stays out of reach.
  JobStatus wait(double seconds);
  /// A map's files, by name. Throws `JobFailed` unless the status says that it has completed.
  Record result(const JobStatus& status) const;
  [[noreturn]] void throw_failure(const JobStatus& status) const;
  std::string logs();
  JobStatus cancel();

 private:
  Record send(const AgentRequest& request) const { return call_login_agent(handle_, request, caller_.check); }
  Record send_with_retries(const AgentRequest& request) const;
  void save_handle() const { to_record(handle_).save(file(handle_name)); }
  void submit(const ClusterFile& cluster, const Submission& submission);
  JobStatus on_status(JobStatus status);
  void fetch_task_folders() const;
  void collect(const JobStatus& status);
  void run_local_script(const std::string& script, const std::string& what, const std::string& id) const;
  std::string file(std::string_view name) const { return folder_ + "/" + std::string(name); }

  std::string folder_;
  Caller caller_;
  HandleRecord handle_;
};

}  // namespace fanfold::detail

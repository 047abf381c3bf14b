#include "batch/batch_job.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <limits>
#include <thread>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "batch/job_folder.hpp"
#include "batch/remote_client.hpp"
#include "journal/snapshot.hpp"
#include "staging/task_folders.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* result_name = "fanfold-result";
constexpr const char* log_name = "fanfold-log";
constexpr double endless = std::numeric_limits<double>::infinity();

constexpr Duration first_poll = 500ms;
constexpr Duration longest_poll = 120s;
/// For how many liveness periods a waiting caller bears with a cluster that does not answer.
constexpr int periods_of_outage = 120;

void sleep_through(Duration duration, Deadline::InterruptCheck check) {
  Deadline pause(to_seconds(duration), check);
  for (Duration nap{}; (nap = pause.next_sleep()) > Duration::zero();) std::this_thread::sleep_for(nap);
}

/// Keeps two callers on this machine from acting on one handle at once. Some file systems have no locks.
Fd lock_folder(const std::string& folder, Deadline::InterruptCheck check) {
  Fd lock(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) sleep_through(200ms, check);
  return lock;
}

std::string directory_of(const ClusterFile& cluster) {
  const std::string& given = cluster.directory;
  const bool is_relative_here = cluster.remote.empty() && given.find_first_of("/~$") != 0;
  return is_relative_here ? std::filesystem::absolute(given).lexically_normal().string() : given;
}

JobStatus status_from(const Record& record) {
  JobStatus status{record["state"], record["id"], record["word"], record.number("attempt")};
  if (record.has("status")) status.exit_status = static_cast<int>(record.number("status"));
  status.message = record["message"];
  status.log = record["log"];
  status.progress = progress_in_json(record["progress"]);
  if (status.state == "unsubmitted") {
    status.state = "failed";
    status.message = "it has not been submitted";
  }
  return status;
}

}  // namespace

bool BatchJob::is_handle(const std::string& folder) {
  return ::access(fmt::format("{}/{}", folder, handle_name).c_str(), F_OK) == 0;
}

BatchJob::BatchJob(const std::string& handle, Caller caller)
    : folder_(std::filesystem::absolute(handle).lexically_normal()), caller_(std::move(caller)) {
  if (!is_handle(folder_))
    throw InvalidInput(
        fmt::format("{} is no job's handle: it holds no file {}", excerpt(handle, 200), handle_name));
  std::optional<Record> stored = Record::load(file(handle_name));
  if (!stored)
    throw InvalidInput(fmt::format(
        "{} is damaged. Cancel its job with the scheduler's own command, and remove it", file(handle_name)));
  handle_ = std::move(*stored);
}

std::string BatchJob::preview(const ClusterFile& cluster, const Submission& submission) {
  Record description = describe_job(cluster, submission, "ID");
  description.set("directory", directory_of(cluster));
  description.set("program", "fanfold");
  return job_script(description, 1);
}

BatchJob BatchJob::start(const ClusterFile& cluster, const Submission& submission, Caller caller) {
  const std::string id = fmt::format("{:016x}", random_bits());
  const Record call = submission.kind == Submission::Kind::command ? Record{{"fingerprint", id}}
                                                                   : identify_call(cluster, submission);
  const std::string& fingerprint = call["fingerprint"];
  const std::string folder = !submission.run_dir.empty() ? submission.run_dir
                             : call.has("ingredient")    ? default_handle(call)
                                                         : ".fanfold/" + fingerprint;
  make_private_folder(std::filesystem::absolute(folder));
  const Fd lock = lock_folder(folder, caller.check);
  // One that has never reached a cluster, as after a slip in the cluster file, binds nobody.
  const std::optional<Record> earlier = Record::load(folder + "/" + handle_name);
  const bool is_new =
      !is_handle(folder) || (earlier && !earlier->has("after") && (*earlier)["fingerprint"] != fingerprint);
  if (is_new) {
    Record fresh{{"id", id}, {"remote", cluster.remote}, {"directory", directory_of(cluster)}};
    for (const auto& [name, value] : call.fields()) fresh.add(name, value);
    if (!submission.task_dirs.empty())
      fresh.add("task dirs", std::filesystem::absolute(submission.task_dirs));
    fresh.save(folder + "/" + handle_name);
  }
  BatchJob job(folder, std::move(caller));
  Record& handle = job.handle_;
  const std::vector<std::string> fields =
      check_same_call(job.folder_, handle, call, submission.identity.force);
  if (has_format_1_fingerprint(handle) && call.has("ingredient") && !submission.identity.force) {
    set_fingerprint(handle, fields);
    handle.save(job.file(handle_name));
  }
  if (::access(job.file(result_name).c_str(), F_OK) == 0) {
    job.caller_.say(fmt::format("warning: this is the result of an earlier job; to run it again, remove {}",
                                job.folder_));
    return job;
  }
  // The way to the cluster may have changed since.
  const Record way{{"ssh", cluster.ssh},
                   {"shell", cluster.shell},
                   {"setup", cluster.setup},
                   {"python", cluster.python},
                   {"program", submission.program},
                   {"epilogue", cluster.epilogue},
                   {"callers directory", std::filesystem::current_path()},
                   {"longest sleep", std::to_string(cluster.longest_sleep)}};
  for (const auto& [name, value] : way.fields()) handle.set(name, value);
  handle.save(job.file(handle_name));
  if (handle.has("submitted") && !handle.has("end")) {
    job.caller_.say(fmt::format("attached to the job in {}", job.folder_));
  } else {
    set_fingerprint(handle, fields);  // force may have accepted others
    try {
      job.submit(cluster, submission);
    } catch (const Error&) {
      std::error_code ignored;
      if (submission.run_dir.empty() && !handle.has("after")) std::filesystem::remove_all(folder, ignored);
      throw;
    }
  }
  return job;
}

Record BatchJob::ask(const std::string& order, Record request) const {
  request.set("order", order);
  return ask_login_agent(handle_, std::move(request), caller_.check);
}

Record BatchJob::ask_again_if_cut(const std::string& order, const Record& request) const {
  for (const Duration pause : {500ms, 2000ms}) {
    try {
      return ask(order, request);
    } catch (const Unreachable&) {
      sleep_through(pause, caller_.check);
    }
  }
  return ask(order, request);
}

// The handle says after which attempt this one comes, so a caller that dies on the way cannot submit twice.
void BatchJob::submit(const ClusterFile& cluster, const Submission& submission) {
  const Resources& resources = cluster.resources;
  if (const Index processes = Index{resources.nodes.value_or(1)} * resources.ppn.value_or(1);
      submission.tasks < processes && submission.tasks)
    caller_.say(fmt::format("warning: {} for {} processes; the rest will be idle",
                            counted(*submission.tasks, "task"), processes));
  const std::int64_t attempts =
      ask_again_if_cut("prepare", staging_request(cluster, submission, handle_["id"])).number("attempt");
  handle_.set("after", handle_.has("end") ? attempts : std::min(attempts, handle_.number("after")));
  for (const char* name : {"end", "submitted", "cleared"}) handle_.remove(name);
  handle_.save(file(handle_name));
  if (attempts == handle_.number("after")) run_here(cluster.prologue, "prologue", "");
  const Record status = ask_again_if_cut("submit", {{"after", handle_["after"]}});
  handle_.set("submitted", status["id"]);
  handle_.save(file(handle_name));
  caller_.say(fmt::format("submitted job {}; its handle is {}", status["id"], folder_));
}

void BatchJob::run_here(const std::string& script, const std::string& what, const std::string& id) const {
  if (script.empty()) return;
  const std::string path = file("fanfold-" + what);
  replace_file(path, bytes_of(script + "\n"), false);
  const std::string& own = handle_["shell"];
  const std::string shell = ::access(own.substr(0, own.find(' ')).c_str(), X_OK) == 0 ? own : "sh";
  const CompletedProcess answer = detail::ask({"sh", "-c", fmt::format(R"(cd "$1" && exec {} "$2")", shell),
                                               "sh", handle_["callers directory"], path},
                                              Deadline(endless, caller_.check), {}, {{"CLUSTERJOB_ID", id}});
  ::unlink(path.c_str());
  if (answer.status != 0)
    throw Error(
        fmt::format("the {} has failed with status {}: {}", what, answer.status, answer.last_words()));
  if (!answer.output.empty() || !answer.errors.empty())
    caller_.say(fmt::format("{}: {}", what, answer.last_words()));
}

// The cluster lets go of a folder only once it hears that this machine has it.
void BatchJob::fetch_task_folders() const {
  TaskFolders folders(handle_["task dirs"], true);
  for (Record reply = ask("fetch"); reply.has("folder");) {
    folders.keep_all(Blob::borrow(bytes_of(reply["archive"])));
    folders.sync();
    reply.remove("archive");
    reply = ask("fetch", reply);
  }
  if (!folders.warning().empty()) caller_.say("warning: " + folders.warning());
}

void BatchJob::collect(const Record& status) {
  if (handle_.has("task dirs")) fetch_task_folders();
  const Record reply = ask("collect");
  if (!Record::decode(reply["result"])) throw Error("the job's result is not whole");
  replace_file(file(log_name), bytes_of(reply["logs"]));
  replace_file(file(result_name), bytes_of(reply["result"]));
  if (status.number("status") == 0) handle_.set("cleared", 1);
}

// The end is stored before the cluster forgets the job, and the epilogue comes last, so that it runs at most
// once.
JobStatus BatchJob::take(const Record& status) {
  if (!status_from(status).is_final() || status["state"] == "unsubmitted") return status_from(status);
  Fd lock = lock_folder(folder_, caller_.check);
  handle_ = Record::load(file(handle_name)).value_or(handle_);
  if (handle_.has("end")) return this->status();
  Record end = status;
  if (status["state"] == "completed" && handle_["fingerprint"] != handle_["id"]) {
    collect(status);
    end.set("log", file(log_name));
  }
  handle_.set("end", end.encode());
  handle_.save(file(handle_name));
  lock.reset();
  try {
    if (handle_.has("cleared")) ask("clear");
  } catch (const Error& error) {
    caller_.say(fmt::format("warning: the job's files stay on the cluster: {}", error.what()));
  }
  try {
    if (status["state"] != "cancelled") run_here(handle_["epilogue"], "epilogue", status["id"]);
  } catch (const Error& error) {
    caller_.say(fmt::format("warning: {}", error.what()));
  }
  return status_from(end);
}

JobStatus BatchJob::status() {
  handle_ = Record::load(file(handle_name)).value_or(handle_);
  if (const std::optional<Record> end = Record::decode(handle_["end"])) return status_from(*end);
  return take(ask("tend"));
}

JobStatus BatchJob::wait(double seconds) {
  const TimePoint deadline = Clock::now() + from_seconds(seconds);
  const Duration cap =
      std::clamp<Duration>(std::chrono::seconds(handle_.number("longest sleep")), 1s, longest_poll);
  JobStatus last;
  std::optional<TimePoint> failing_since;
  for (Duration pause = first_poll;; pause = std::min(pause * 3 / 2, cap)) {
    try {
      const JobStatus now = status();
      failing_since.reset();
      if (now.is_final()) return now;
      if (!now.message.empty()) caller_.say(now.message);
      if ((now.state != last.state || now.id != last.id) && !now.id.empty())
        caller_.say(fmt::format("job {} is {}", now.id, now.state));
      if (now.state != last.state || now.id != last.id || now.word != last.word) pause = first_poll;
      if (now.progress && now.state == "running") caller_.show_progress(*now.progress);
      last = now;
    } catch (const Error& error) {
      if (!failing_since) caller_.say(fmt::format("warning: {}; trying again", error.what()));
      const Duration outage = Clock::now() - failing_since.emplace(failing_since.value_or(Clock::now()));
      if (dynamic_cast<const FolderMissing*>(&error) != nullptr && outage > 4 * liveness_period())
        throw JobFailed(fmt::format("{}: {}", error.what(), folder_));
      if (outage > periods_of_outage * liveness_period())
        throw Error(fmt::format("{}. The job goes on, and its handle is {}", error.what(), folder_));
    }
    if (Clock::now() >= deadline)
      throw Timeout(fmt::format("waited {:g} s for the job in {}, which goes on", seconds, folder_));
    sleep_through(std::min(pause, deadline - Clock::now()), caller_.check);
  }
}

void BatchJob::throw_failure(const JobStatus& status) const {
  if (status.state == "cancelled") throw JobFailed(fmt::format("job {} was cancelled", status.id));
  const std::string log = handle_["remote"].empty() ? status.log : handle_["remote"] + ":" + status.log;
  throw JobFailed(fmt::format("job {} has failed: {}{}", status.id, status.message,
                              status.log.empty() ? "" : "\nIts log is " + log));
}

Record BatchJob::result(const JobStatus& status) const {
  if (status.state != "completed") throw_failure(status);
  std::optional<Record> result = Record::load(file(result_name));
  if (!result)
    throw JobFailed(fmt::format("{} is missing or damaged. Remove it, and the same call runs the job again",
                                file(result_name)));
  return std::move(*result);
}

std::string BatchJob::logs() {
  if (handle_.has("cleared") && handle_.has("end")) return read_file(file(log_name));
  return ask("logs")["logs"];
}

JobStatus BatchJob::cancel() { return handle_.has("end") ? status() : take(ask_again_if_cut("cancel")); }

}  // namespace fanfold::detail

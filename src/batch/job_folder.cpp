#include "batch/job_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "base/files.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "journal/snapshot.hpp"

namespace fanfold::detail {
namespace {

/// How long a network file system may take to show a file, and how long a scheduler may take to requeue a
/// job.
Duration long_grace() { return 2 * liveness_period(); }
Duration short_grace() { return liveness_period() / 3; }
/// By default, this is longer than the timeout of a scheduler command.
Duration time_to_submit() { return 8 * liveness_period(); }

bool is_there(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string without_server(const std::string& id) { return id.substr(0, id.find_first_of(";.")); }

std::int64_t wall_milliseconds() { return std::chrono::system_clock::now().time_since_epoch() / 1ms; }

std::optional<Progress> progress_in(const std::string& run_dir) {
  try {
    return read_status(run_dir).snapshot.progress;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void make_private_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), error);
  if (::mkdir(path.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw_errno(fmt::format("make the folder {}", excerpt(path, 300)), error ? error.value() : errno);
}

void redirect_to_file(int stream, const std::string& path) {
  const Fd file =
      checked_fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), "write " + path);
  ::dup2(file.get(), stream);
}

std::string JobFolder::file(unsigned attempt, std::string_view name) const {
  return fmt::format("{}/{}/{}", path_, attempt, name);
}

JobDescription JobFolder::description() const {
  auto description = load_record<JobDescription>(file("description"));
  if (!description) throw Error(fmt::format("the job's folder {} is missing or damaged", path_));
  return std::move(*description);
}

unsigned JobFolder::attempts() const {
  unsigned count = 0;
  while (is_there(file(count + 1, ""))) ++count;
  return count;
}

std::string JobFolder::latest_id() const { return without_server(id_of(attempts())); }

bool JobFolder::is_cancelled() const { return is_there(file("cancelled")); }

std::string JobFolder::id_of(unsigned attempt) const {
  return load_record<SchedulerId>(file(attempt, "id")).value_or(SchedulerId()).id;
}

AttemptExit JobFolder::exit_of(unsigned attempt) const {
  return load_record<AttemptExit>(file(attempt, "exit")).value_or(AttemptExit());
}

std::int64_t JobFolder::tasks_settled() const {
  const Progress progress = progress_in(file("run")).value_or(Progress());
  return static_cast<std::int64_t>(progress.done + progress.failed);
}

void JobFolder::submit_after(unsigned last, std::int64_t fruitless) const {
  const JobDescription job = description();
  const unsigned attempt = last + 1;
  if (::mkdir(file(attempt, "").c_str(), S_IRWXU) != 0) {
    if (errno == EEXIST) return;
    throw_errno(fmt::format("make a folder in {}", path_));
  }
  try {
    // Progress is measured against `done`. A job that a caller submits anew runs the failed tasks again, so
    // only the tasks that have succeeded count then.
    const std::int64_t before = std::max(
        tasks_settled(), load_record<AttemptClaim>(file(last, "claim")).value_or(AttemptClaim()).done);
    const auto succeeded = static_cast<std::int64_t>(progress_in(file("run")).value_or(Progress()).done);
    to_record(AttemptClaim{fruitless, is_there(file("started")) ? before : succeeded})
        .save(file(attempt, "claim"));
    const std::string script = file(attempt, "script-" + job.filename);
    replace_file(script, bytes_of(job_script(job, attempt)));
    ::chmod(script.c_str(), S_IRWXU);
    if (::chdir(job.directory.c_str()) != 0) throw_errno(fmt::format("enter {}", job.directory));
    to_record(SchedulerId{scheduler_of(job).submit(script)}).save(file(attempt, "id"));
  } catch (const Error&) {
    // The submit command may fail although the job was queued. If that job has started, it has recorded its
    // id, and the attempt stands. Otherwise the attempt's folder is moved away, so the job will exit at its
    // start.
    if (!id_of(attempt).empty()) return;
    std::error_code ignored;
    std::filesystem::remove_all(file("refused"), ignored);
    std::filesystem::rename(file(attempt, ""), file("refused"), ignored);
    throw;
  }
}

// The first call starts the grace period. Its start is stored, since each poll is a new process.
bool JobFolder::has_been_gone_for(unsigned attempt, Duration grace) const {
  const auto gone = load_record<GoneSince>(file(attempt, "gone"));
  if (gone) return std::chrono::milliseconds(wall_milliseconds() - gone->milliseconds) >= grace;
  to_record(GoneSince{wall_milliseconds()}).save(file(attempt, "gone"));
  return false;
}

std::optional<QueueState> JobFolder::queue_state(unsigned attempt) const {
  const std::string id = id_of(attempt);
  if (id.empty()) return std::nullopt;
  QueueState state = scheduler_of(description()).state(id);
  if (state.kind < QueueState::Kind::gone) ::unlink(file(attempt, "gone").c_str());
  return state;
}

AttemptStatus JobFolder::assess_finished(unsigned attempt, const AttemptExit& exit) const {
  if (description().kind == JobKind::command) {
    if (exit.status == 0) return {BatchJobState::completed, 0};
    return {BatchJobState::failed, exit.status,
            fmt::format("its command exited with status {}", exit.status)};
  }
  const auto result = load_record<AttemptNumber>(file("result"));
  if (result && result->attempt == attempt) return {BatchJobState::completed, exit.status};
  if (!has_been_gone_for(attempt, long_grace()))
    return {.state = BatchJobState::running, .scheduler_state = "its result is on the way"};
  return resubmit_or_give_up(attempt, "has ended, but its result is missing or not whole");
}

AttemptStatus JobFolder::resubmit_or_give_up(unsigned attempt, const std::string& how) const {
  const AttemptClaim claim = load_record<AttemptClaim>(file(attempt, "claim")).value_or(AttemptClaim());
  const std::int64_t fruitless = tasks_settled() > claim.done ? 0 : claim.fruitless + 1;
  // A command has no journal, and may not be safe to run twice.
  const bool is_command = description().kind == JobKind::command;
  if (!is_command && fruitless < max_fruitless) {
    submit_after(attempt, fruitless);
    return {.state = BatchJobState::queued,
            .message = fmt::format("job {} {}, and was submitted again", id_of(attempt), how)};
  }
  AttemptStatus verdict{.state = BatchJobState::failed, .message = "it " + how};
  if (!is_command)
    verdict.message += fmt::format(", and {} submissions in a row have made no progress", fruitless);
  to_record(verdict).save(file(attempt, "verdict"));
  return verdict;
}

AttemptStatus JobFolder::assess(unsigned attempt) const {
  using Kind = QueueState::Kind;
  if (attempt == 0) return {is_cancelled() ? BatchJobState::cancelled : BatchJobState::unsubmitted};
  if (auto verdict = load_record<AttemptStatus>(file(attempt, "verdict"))) return std::move(*verdict);
  const AttemptExit exit = exit_of(attempt);
  if (exit.cause == ExitCause::finished) return assess_finished(attempt, exit);
  if (is_cancelled()) return {BatchJobState::cancelled};
  if (exit.cause == ExitCause::failed) return {BatchJobState::failed, exit.status, exit.message};
  if (exit.cause == ExitCause::out_of_time) return resubmit_or_give_up(attempt, "has reached its time limit");

  const std::optional<QueueState> state = queue_state(attempt);
  if (!state) {
    if (!has_been_gone_for(attempt, time_to_submit()))
      return {.state = BatchJobState::queued, .scheduler_state = "being submitted"};
    return resubmit_or_give_up(attempt, "was never submitted, since its submitter has died");
  }
  const std::string& word = state->word;
  if (state->kind < Kind::gone)
    return {.state = state->kind == Kind::queued ? BatchJobState::queued : BatchJobState::running,
            .scheduler_state = word};
  const bool is_certain =
      state->kind == Kind::failed || (exit.cause != ExitCause::none && word != "PREEMPTED");
  if (!has_been_gone_for(attempt, is_certain ? short_grace() : long_grace()))
    return {.state = BatchJobState::running,
            .scheduler_state = word.empty() ? "it has left the queue" : word};
  // The exit record may have appeared while the scheduler was being asked.
  if (exit_of(attempt).cause != exit.cause) return assess(attempt);
  scheduler_of(description()).cancel(id_of(attempt));  // Grid Engine keeps a job that it cannot start
  return resubmit_or_give_up(attempt,
                             (word.empty() ? "has left the queue" : "has ended as " + word) +
                                 (exit.message.empty() ? " with no exit record" : " (" + exit.message + ")"));
}

JobStatus JobFolder::poll() const {
  // A braced list is evaluated in order, so the count and the id include an attempt that was just submitted.
  JobStatus status{assess(attempts()), attempts(), latest_id()};
  if (status.attempts > 0) status.log = log_of(static_cast<unsigned>(status.attempts));
  if (const std::optional<Progress> progress = progress_in(file("run")))
    status.progress_json = json_of(*progress);
  return status;
}

void JobFolder::cancel() const {
  const unsigned attempt = attempts();
  const ExitCause cause = exit_of(attempt).cause;
  if (cause == ExitCause::finished || cause == ExitCause::failed || is_there(file(attempt, "verdict")))
    return;
  // The flag is set before the scheduler is called, so that the job neither starts nor resubmits itself.
  Record().save(file("cancelled"));
  const std::string id = id_of(attempts());
  if (id.empty()) return;
  const Scheduler& scheduler = scheduler_of(description());
  const CompletedProcess reply = scheduler.cancel(id);
  if (reply.status != 0 && scheduler.state(id).kind < QueueState::Kind::gone &&
      !has_printed(reply, "already"))
    throw Error(fmt::format("job {} could not be cancelled: {}", id, reply.last_output()));
}

std::string JobFolder::log_of(unsigned attempt) const {
  const JobDescription job = description();
  if (!job.output) return file(attempt, is_there(file(attempt, "log")) ? "log" : "queue.log");
  std::string name = *job.output;
  const std::string id = without_server(id_of(attempt));
  const std::string job_name = job.name.value_or("");
  const std::string user = setting("USER").value_or("");
  const std::map<std::string, std::string> patterns{
      {"%j", id},   {"%J", id},     {"%A", id}, {"$JOB_ID", id}, {"%x", job_name}, {"$JOB_NAME", job_name},
      {"%u", user}, {"$USER", user}};
  for (const auto& [pattern, meaning] : patterns) {
    for (std::size_t at = 0; (at = name.find(pattern, at)) != std::string::npos; at += meaning.size())
      name.replace(at, pattern.size(), meaning);
  }
  return (std::filesystem::path(job.directory) / name).string();
}

std::string JobFolder::logs() const {
  constexpr std::size_t max_log_bytes = 64U << 20U;
  std::string all;
  std::string last;
  for (unsigned attempt = 1, count = attempts(); attempt <= count; ++attempt) {
    if (count > 1) all += fmt::format("--- submission {}, job {}\n", attempt, id_of(attempt));
    for (const std::string& path : {file(attempt, "queue.log"), log_of(attempt)}) {
      if (std::exchange(last, path) == path || !std::filesystem::is_regular_file(path)) continue;
      all += read_file_end(path, max_log_bytes);
    }
  }
  return all;
}

}  // namespace fanfold::detail

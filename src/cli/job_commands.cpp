#include "cli/job_commands.hpp"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <limits>
#include <set>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "batch/batch_job.hpp"
#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
#include "os/process.hpp"
#include "os/program.hpp"
#include "table/writers.hpp"
#include "transport/secrets.hpp"
#include "view/status_report.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* submit_footer = R"(
The command runs once for each of the job's processes, as under mpirun or srun. Give the handle
to `fanfold status`, `fanfold logs` and `fanfold cancel`.

Examples:
  fanfold submit --cluster cluster.ini --nodes 2 --ppn 32 --wait -- python train.py
  fanfold submit --cluster cluster.ini --nodes 8 -- fanfold worker --engine redis://head --job sweep
)";

struct SubmitRequest {
  std::string cluster;
  std::string encoding;
  std::optional<unsigned> nodes;
  std::optional<unsigned> ppn;
  bool waits = false;
  bool dry_run = false;
};

int show(std::string_view content) {
  write_all(STDOUT_FILENO, bytes_of(content), "write standard output");
  return 0;
}

BatchJob::Caller terminal() { return {print_message}; }

Dict fields_of(const std::string& handle, const JobStatus& status) {
  const auto text_or_none = [](const std::string& words) { return words.empty() ? Value() : Value(words); };
  const auto number_or_none = [](const auto& number) {
    return number ? Value(static_cast<std::int64_t>(*number)) : Value();
  };
  const std::optional<Progress>& progress = status.progress;
  Dict fields;
  fields.add("handle", handle);
  fields.add("state", status.state);
  fields.add("id", text_or_none(status.id));
  fields.add("scheduler_state", text_or_none(status.word));
  fields.add("submissions", status.submissions);
  fields.add("exit_status", number_or_none(status.exit_status));
  fields.add("done", number_or_none(progress ? std::optional(progress->done) : std::nullopt));
  fields.add("failed", number_or_none(progress ? std::optional(progress->failed) : std::nullopt));
  fields.add("total", number_or_none(progress ? progress->total : std::nullopt));
  fields.add("message", text_or_none(status.message));
  fields.add("log", text_or_none(status.log));
  return fields;
}

std::string rows_of(const std::string& handle, const JobStatus& status) {
  std::string rows;
  const auto row = [&rows](std::string_view name, const std::string& value) {
    if (!value.empty()) rows += fmt::format("{:<10}{}\n", name, value);
  };
  row("handle", handle);
  row("state", status.word.empty() ? status.state : fmt::format("{} ({})", status.state, status.word));
  row("job",
      status.submissions > 1 ? fmt::format("{}, submission {}", status.id, status.submissions) : status.id);
  if (const auto& progress = status.progress)
    row("tasks",
        fmt::format("{} done{}, {} failed", progress->done,
                    progress->total ? fmt::format(" of {}", *progress->total) : "", progress->failed));
  row("message", status.message);
  row("log", status.log);
  return rows;
}

int print_all_jobs(bool as_json) {
  std::set<std::string> handles;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(".fanfold", missing)) {
    if (BatchJob::is_handle(entry.path())) handles.insert(entry.path());
  }
  List all;
  std::string rows;
  for (const std::string& handle : handles) {
    JobStatus status{"unknown"};
    try {
      status = BatchJob(handle, terminal()).status();
    } catch (const Error& error) {
      status.message = error.what();
    }
    all.items.emplace_back(fields_of(handle, status));
    rows += (rows.empty() ? "" : "\n") + rows_of(handle, status);
  }
  return show(as_json ? json_text(std::move(all)) : handles.empty() ? "no jobs in .fanfold\n" : rows);
}

}  // namespace

int submit_from_arguments(std::span<const std::string> arguments) {
  using Text = const std::string&;
  const auto count = [](Text value) { return static_cast<unsigned>(parse_integer(value, 1, 1 << 15)); };
  FlagTable<SubmitRequest> table{
      {"submit", submit_summary, "--cluster FILE [OPTIONS] -- COMMAND...", submit_footer},
      {{"--cluster", "FILE", "The cluster file",
        [](SubmitRequest& request, Text value) { request.cluster = value; }},
       {"--encoding", "NAME", "The cluster file's encoding; default: UTF-8",
        [](SubmitRequest& request, Text value) { request.encoding = parse_encoding(value); }},
       {"--nodes", "N", "How many nodes; default: the file's",
        [count](SubmitRequest& request, Text value) { request.nodes = count(value); }},
       {"--ppn", "P", "Processes on each; default: the file's",
        [count](SubmitRequest& request, Text value) { request.ppn = count(value); }},
       {"--wait", "", "Wait for the job, and exit with its command's status",
        [](SubmitRequest& request, Text) { request.waits = true; }},
       {"--dry-run", "", "Print the job script, and submit nothing",
        [](SubmitRequest& request, Text) { request.dry_run = true; }}}};
  SubmitRequest request;
  if (!table.parse(arguments, request)) return 0;
  if (request.cluster.empty()) table.refuse("give the cluster file with --cluster, before the command");
  if (arguments.empty()) table.refuse("give a command to run");
  const ClusterFile cluster =
      ClusterFile::read(request.cluster, {request.nodes, request.ppn}, request.encoding);
  const Submission submission{.arguments = {arguments.begin(), arguments.end()}, .program = own_program()};
  if (request.dry_run) {
    std::string script = BatchJob::preview(cluster, submission) + "# which runs:";
    for (const std::string& word : submission.arguments) {
      for (const char each : " " + shell_words({without_secrets(word)}))
        script += each == '\n' ? "\n# " : std::string(1, each);
    }
    return show(script + "\n");
  }
  BatchJob job = BatchJob::start(cluster, submission, terminal());
  show(job.handle() + "\n");
  if (!request.waits) return 0;
  const JobStatus status = job.wait(std::numeric_limits<double>::infinity());
  try {
    if (status.state != "completed") job.throw_failure(status);
  } catch (const JobFailed& failure) {
    terminal().say(failure.what());
  }
  return status.exit_status.value_or(error_status);
}

int print_status(const std::string& folder, bool as_json) {
  if (folder.empty()) return print_all_jobs(as_json);
  if (!BatchJob::is_handle(folder)) {
    const RunStatus run = read_status(folder);
    return show(as_json ? json_of(run) : status_text(run));
  }
  BatchJob job(folder, terminal());
  const JobStatus status = job.status();
  return show(as_json ? json_text(fields_of(job.handle(), status)) : rows_of(job.handle(), status));
}

int print_logs(const std::string& handle) { return show(BatchJob(handle, terminal()).logs()); }

int cancel_job(const std::string& handle) {
  const JobStatus status = BatchJob(handle, terminal()).cancel();
  terminal().say(fmt::format("job {} {} {}", status.id, status.state == "cancelled" ? "is" : "has already",
                             status.state));
  return 0;
}

}  // namespace fanfold::detail

#include <fcntl.h>
#include <unistd.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

#include "base/fd.hpp"
#include "base/text.hpp"
#include "batch/job_wrapper.hpp"
#include "cli/dmlc_arguments.hpp"
#include "cli/doctor_report.hpp"
#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
#include "cli/job_commands.hpp"
#include "cli/launch_arguments.hpp"
#include "cli/map_arguments.hpp"
#include "cli/watch_arguments.hpp"
#include "cli/worker_arguments.hpp"
#include "command/cluster_map.hpp"
#include "command/command_workload.hpp"
#include "command/map_command.hpp"
#include "command/result_files.hpp"
#include "launch/remote/node_daemon.hpp"
#include "os/process.hpp"
#include "transport/secrets.hpp"

namespace fanfold::detail {
namespace {

using Text = const std::string&;

constexpr std::int64_t max_count = max_tasks;

constexpr const char* map_footer =
    R"(Tasks come from standard input, a line each, unless another source is given.
Several sources form a product.

Placeholders:
  {}  the value        {.}  no extension    {/}  basename    {//}  folder    {/.}  both
  {1} {2.} ...  one column or source        {COLUMN}  a column of --tasks
  {#}  number, from 1  {%}  slot, from 1    {seed} {ff.seed}  the task's own seed

Examples:
  fanfold map -k gzip -9 {} ::: *.log
  fanfold map --count 100000 --fold mean --until-stderr 1e-3 --run-dir run ./simulate {seed}
  fanfold map --tasks points.csv --by name --repeat 100000 --fold mean --until-stderr 1e-3 \
    -o sweep.csv ./simulate {beta} {seed})";

constexpr const char* main_footer = R"(Examples:
  fanfold map --count 1000 --fold mean --run-dir run ./simulate {seed}
  fanfold watch run
  fanfold launch -n 4 -- python train.py

`fanfold map --help` lists the flags and placeholders.)";

/// Adds the flags of one section of the help.
class Section {
 public:
  Section(CLI::App& app, const char* title) : app_(app), title_(title) {}

  CLI::Option* flag(const char* names, bool& target, const char* help, bool value = true) {
    return app_
        .add_flag_callback(
            names, [&target, value] { target = value; }, help)
        ->group(title_);
  }

  CLI::Option* option(const char* names, const char* type, const char* help, std::function<void(Text)> take,
                      Repeats repeats = Repeats::no) {
    const std::string_view all = names;
    const auto take_each = [take = std::move(take), repeats,
                            name = all.substr(0, all.find(','))](const auto& values) {
      for (Text value : values) {
        if (repeats == Repeats::no) check_same_value(name, values.front(), value);
        naming_value(name, value, [&] { take(value); });
      }
      return true;
    };
    return app_.add_option(names, CLI::callback_t(take_each), help)
        ->type_name(type)
        ->take_all()
        ->group(title_);
  }

 private:
  CLI::App& app_;
  const char* title_;
};

void add_task_flags(Section section, MapRequest& request) {
  TaskOptions& tasks = request.tasks;
  section.option(
      "-a,--arg-file", "FILE", "A task per line of FILE; - is standard input",
      [&](Text value) { tasks.inputs.push_back({.path = value}); }, Repeats::yes);
  auto* nul = section.flag("-0,--null", tasks.nul_delimited, "Values end in NUL, not in a newline");
  auto* columns = section.option("--colsep,--col-sep", "REGEX", "Cut each value into {1}, {2}, ...",
                                 [&](Text value) { tasks.column_separator = value; });
  auto* count = section.option("--count", "N", "N tasks, with {} from 0 to N-1",
                               [&](Text value) { tasks.count = parse_integer(value, 0, max_count); });
  auto* file = section.option("--tasks", "FILE", "A task per row of CSV, TSV, JSON or JSON Lines",
                              [&](Text value) { tasks.task_file = value; });
  section.option("--encoding", "NAME", "The encoding of the tasks and the cluster file; default: UTF-8",
                 [&](Text value) { tasks.encoding = parse_encoding(value); });
  section.option("--repeat", "N", "Go through all tasks N times, each with a seed of its own",
                 [&](Text value) {
                   request.run.repeat = parse_integer(value, 1, max_count);
                   tasks.are_repeated = true;
                 });
  section.option(
      "--file", "PATH", "Send this file or folder to where tasks run; repeatable",
      [&](Text value) { request.run.files.push_back(value); }, Repeats::yes);
  count->excludes(file, nul, columns);
  file->excludes(nul, columns);
}

void add_running_flags(Section section, MapRequest& request) {
  section.option("-j,--jobs,--max-procs", "N",
                 "Tasks at a time: N, 0 (many), 50%, +N or -N; default: the cores", [&](Text value) {
                   request.workers = parse_jobs(value);
                   request.jobs_is_zero = value == "0";
                 });
  section.option("--threads", "N", "Threads per task, for OpenMP and BLAS",
                 [&](Text value) { request.threads = parse_integer(value, 1, max_count); });
  section.option("--gpus", "N", "GPUs per task, through CUDA_VISIBLE_DEVICES",
                 [&](Text value) { request.gpus = parse_integer(value, 0, max_count); });
  section.option("--retries", "N", "Try a failing task N times in all; 0 is without end", [&](Text value) {
    const std::int64_t tries = parse_integer(value, 0, max_count);
    request.run.tries = tries == 0 ? max_count : tries;
  });
  section.option("--timeout", "TIME", "End a task after TIME: seconds, or as in 1h30m", [&](Text value) {
    const Duration limit = parse_duration(value);
    request.timeout = limit > Duration{} ? std::optional(limit) : std::nullopt;
  });
  section.option("--delay", "TIME", "Start tasks at least TIME apart",
                 [&](Text value) { request.run.delay = parse_duration(value); });
  section.option("--halt,--halt-on-error", "WHEN", "never, soon,fail=N or now,fail=N",
                 [&](Text value) { request.run.halt = parse_halt(value); });
  section.option("--engine", "ENGINE", "shm, mpi or redis://HOST; across hosts, -j 0 only coordinates",
                 [&](Text value) { request.engine = value; });
  section.option("--cluster", "FILE", "Run in a batch job, as FILE says; the same command attaches to it",
                 [&](Text value) { request.cluster = value; });
  section.option("--job", "NAME", "On Redis, the name that `fanfold worker` joins by",
                 [&](Text value) { request.job = value; });
}

void add_printing_flags(Section section, MapRequest& request) {
  section.flag("-k,--keep-order", request.keep_order, "Print in the order of the input");
  section.flag("--tag", request.tag, "Start each line with the task's values and a tab");
  section.flag("--dry-run,--dryrun", request.dry_run, "Print the commands, and run none");
  section.flag("--progress", request.progress, "Show progress even without a terminal");
  section.option("--joblog,--jl", "FILE", "Log each task as GNU parallel does; +FILE appends",
                 [&](Text value) { request.job_log = value; });
}

void add_folding_flags(Section section, MapRequest& request) {
  RunSpec& run = request.run;
  auto* fold =
      section.option("--fold", "FOLD", "Fold the printed numbers: sum, mean, min, max or hist:BINS:LO:HI",
                     [&](Text value) { run.fold = parse_fold(value); });
  section
      .option(
          "--by", "COLUMN", "Fold each value of COLUMN apart: a name or a number, or several",
          [&](Text value) { request.tasks.by.push_back(value); }, Repeats::yes)
      ->needs(fold);
  section.option("--seed", "N", "The run's seed, from which each {seed} follows",
                 [&](Text value) { run.identity.seed = parse_integer(value, 0, INT64_MAX); });
  auto* until =
      section.option("--until-stderr", "X", "Stop once every standard error of the mean is at most X",
                     [&](Text value) { run.until_stderr = parse_target(value); });
  auto* least = section.option("--min-tasks", "N", "Do not stop before N tasks (100)",
                               [&](Text value) { run.min_tasks = parse_integer(value, 1, max_count); });
  until->needs(fold);
  least->needs(until);
}

void add_keeping_flags(Section section, MapRequest& request) {
  auto* folder = section.option("--run-dir", "DIR", "Keep a journal in DIR; the same command resumes",
                                [&](Text value) { request.run.run_dir = value; });
  section.flag("--force", request.run.identity.force, "Resume although the command or its program changed")
      ->needs(folder);
  section.flag("--no-spot-check", request.run.spot_check,
               "Resume without running a finished task again as a check", false);
  section.option("--task-dirs", "DIR", "Start each task in an empty folder, and keep it as DIR/INDEX",
                 [&](Text value) { request.run.task_dirs = value; });
  section.option(
      "-o", "FILE", "Write the result as .json, .csv or .npy, or plot it as .svg; repeatable",
      [&](Text value) { request.result_files.push_back(value); }, Repeats::yes);
}

CLI::App& add_map(CLI::App& app, MapRequest& request) {
  CLI::App& map = *app.add_subcommand("map", "Run a command once per task, and print or fold the output");
  map.footer(map_footer);
  add_task_flags({map, "Tasks"}, request);
  add_running_flags({map, "Running"}, request);
  add_printing_flags({map, "Printing"}, request);
  add_folding_flags({map, "Folding"}, request);
  add_keeping_flags({map, "Keeping"}, request);
  return map;
}

class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* app, std::string name) const override {
    if (app->get_name() != "map") return Formatter::make_usage(app, std::move(name));
    return "Usage: fanfold map [OPTIONS] COMMAND... [::: ARG...]... [:::: FILE]...\n";
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_size() == 0 || option->get_positional() ? "" : " " + option->get_type_name();
  }
};

int print(std::string_view content) {
  write_all(STDOUT_FILENO, bytes_of(content), "write standard output");
  return 0;
}

FlagLookup flags_of(const CLI::App& map) {
  return [&map](Text flag) -> std::optional<bool> {
    const CLI::Option* option = map.get_option_no_throw(flag);
    if (option == nullptr) return std::nullopt;
    return option->get_items_expected_min() > 0;
  };
}

/// What CLI11 is to parse. For `map`, that leaves the command and its sources in `arguments`.
std::vector<std::string> take_own_words(std::span<const std::string>& arguments, const CLI::App& map) {
  if (arguments.empty() || arguments.front() != "map") return {arguments.rbegin(), arguments.rend()};
  arguments = arguments.subspan(1);
  std::vector<std::string> words = take_flags(arguments, flags_of(map));
  std::reverse(words.begin(), words.end());
  words.emplace_back("map");
  return words;
}

int run_command_line(std::span<const std::string> arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "launch") return launch_from_arguments(arguments.subspan(1));
  if (first == "watch") return watch_from_arguments(arguments.subspan(1));
  if (first == "worker") return worker_from_arguments(arguments.subspan(1));
  if (first == "dmlc-submit") return dmlc_submit_from_arguments(arguments.subspan(1));
  if (first == "submit") return submit_from_arguments(arguments.subspan(1));
  if (first == "batch") return run_batch_role(arguments.subspan(1));
  if (first == "node-daemon") return run_node_daemon();
  if (is_command_fork_server(arguments)) return keep_command_runners();
  CLI::App app("Fanfold runs tasks on all cores and folds their results, repeatably and through crashes.",
               "fanfold");
  app.formatter(std::make_shared<HelpFormatter>());
  app.set_version_flag("--version", "fanfold " FANFOLD_VERSION, "Print the version");
  MapRequest request;
  const CLI::App& map = add_map(app, request);
  CLI::App& status = *app.add_subcommand("status", "Show how far a run or a batch job has come");
  std::string folder;
  bool as_json = false;
  status.add_option("RUN_DIR", folder, "A run folder or a job's handle; default: every job in .fanfold");
  Section(status, "Options").flag("--json", as_json, "Print JSON");
  status.footer("Example:\n  fanfold status run --json");
  CLI::App& logs = *app.add_subcommand("logs", "Print what a batch job has printed");
  CLI::App& cancel = *app.add_subcommand("cancel", "End a batch job");
  for (CLI::App* each : {&logs, &cancel}) {
    each->add_option("HANDLE", folder, "The job's handle")->required();
    each->footer(fmt::format("Example:\n  fanfold {} .fanfold/5d41402abc4b2a76", each->get_name()));
  }
  CLI::App& doctor = *app.add_subcommand("doctor", "Show which engines, launchers and schedulers work here");
  Section(doctor, "Options").flag("--json", as_json, "Print JSON");
  doctor.footer("Example:\n  fanfold doctor");
  app.add_subcommand("launch", launch_summary);  // only to be listed
  app.add_subcommand("watch", watch_summary);
  app.add_subcommand("worker", worker_summary);
  app.add_subcommand("submit", submit_summary);
  app.add_subcommand("dmlc-submit", dmlc_summary);
  app.footer(main_footer);

  const std::span<const std::string> all = arguments;
  const std::vector<std::string> words = take_own_words(arguments, map);
  try {
    app.parse(std::vector(words));
  } catch (const CLI::CallForHelp&) {
    return print(app.help());
  } catch (const CLI::CallForVersion& version) {
    return print(fmt::format("{}\n", version.what()));
  } catch (const CLI::ParseError& error) {
    throw InvalidInput(
        fmt::format("{}: see `fanfold {}--help`", without_secrets(error.what()), map.parsed() ? "map " : ""));
  }
  if (status.parsed()) return print_status(folder, as_json);
  if (logs.parsed()) return print_logs(folder);
  if (cancel.parsed()) return cancel_job(folder);
  if (doctor.parsed()) return print((as_json ? doctor_report_json : doctor_report_text)(examine_machine()));
  if (!map.parsed()) throw InvalidInput("give a subcommand, such as map or launch: see `fanfold --help`");
  refuse_misplaced_flags(all.first(all.size() - arguments.size()), arguments, flags_of(map));
  read_operands(arguments, request);
  request.run.outputs = output_paths(request);
  if (request.cluster)
    return run_map_on_cluster(std::move(request), {all.begin(), all.end()}, {words.rbegin(), words.rend()});
  return run_map(std::move(request));
}

// Otherwise the next file to be opened would take the stream's place. Using one still fails.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", stream == STDOUT_FILENO ? O_RDONLY : O_RDWR);
  }
}

}  // namespace
}  // namespace fanfold::detail

int main(int argc, char** argv) {
  using namespace fanfold::detail;
  occupy_closed_streams();
  try {
    std::vector<std::string> arguments(argv + 1, argv + argc);
    if (fmt::format("/{}", argv[0]).ends_with("/dmlc-submit"))
      arguments.insert(arguments.begin(), "dmlc-submit");
    hide_secrets(argc, argv);
    return run_command_line(arguments);
  } catch (const std::exception&) {
    print_message(describe_current_exception());
    return error_status;
  }
}

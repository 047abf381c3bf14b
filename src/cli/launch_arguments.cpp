#include "cli/launch_arguments.hpp"

#include <algorithm>
#include <array>
#include <climits>

#include "base/program.hpp"
#include "base/text.hpp"
#include "cli/flag_values.hpp"
#include "cli/map_arguments.hpp"
#include "launch/launch.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* footer = R"(
Workers are ranks 0 to WORKERS-1, and servers follow. Each process finds its place in
FANFOLD_RANK, FANFOLD_SIZE and FANFOLD_ROLE. When one fails, the rest are stopped, and
its status is the exit status.

Examples:
  fanfold launch -n 4 -- python train.py
  fanfold launch -n 8 -s 2 --tag --respawn 3 -- ./solver --steps 1000
)";

using Text = const std::string&;

struct Flag {
  std::string_view name;
  /// Empty if it takes none.
  std::string_view value;
  std::string_view help;
  void (*take)(LaunchRequest& request, Text value);
};

unsigned parse_count(Text value, unsigned least, unsigned most) {
  return static_cast<unsigned>(parse_integer(value, least, most));
}

Via parse_via(Text value) {
  const auto* name = std::find(via_names.begin(), via_names.end(), value);
  if (name == via_names.end()) throw InvalidInput("give local, mpirun, srun or ssh");
  return static_cast<Via>(name - via_names.begin());
}

constexpr std::array flags = {
    Flag{"-n", "WORKERS", "How many workers to start",
         [](LaunchRequest& request, Text value) { request.workers = parse_count(value, 1, most_launched); }},
    Flag{"-s", "SERVERS", "How many servers to start (0)",
         [](LaunchRequest& request, Text value) { request.servers = parse_count(value, 0, most_launched); }},
    Flag{"--via", "HOW", "How to start them: local",
         [](LaunchRequest& request, Text value) { request.via = parse_via(value); }},
    Flag{"--host-file", "FILE", "Not available in this version",
         [](LaunchRequest& request, Text value) { request.host_file = value; }},
    Flag{"--engine", "NAME", "The engine: shm or redis://HOST",
         [](LaunchRequest& request, Text value) { request.engine = value; }},
    Flag{"--job", "NAME", "The name that others join by; default: a fresh one",
         [](LaunchRequest& request, Text value) { request.job = value; }},
    Flag{"--env", "NAME=VALUE", "Set a variable in every process; repeatable",
         [](LaunchRequest& request, Text value) { request.assignments.push_back(value); }},
    Flag{"--tag", "", "Start each line with the rank and a tab",
         [](LaunchRequest& request, Text) { request.tag = true; }},
    Flag{"--keep-going", "", "After a failure, let the rest finish",
         [](LaunchRequest& request, Text) { request.recovery.keep_going = true; }},
    Flag{"--respawn", "N", "Replace a failed process with a newcomer, up to N times in all",
         [](LaunchRequest& request, Text value) {
           request.recovery.respawns = parse_count(value, 0, INT_MAX);
         }},
    Flag{"--restarts", "N", "Start a failed group again, up to N times",
         [](LaunchRequest& request, Text value) {
           request.recovery.restarts = parse_count(value, 0, INT_MAX);
         }},
    Flag{"--dry-run", "", "Print the commands, and run none",
         [](LaunchRequest& request, Text) { request.dry_run = true; }},
};

bool asks_for_help(Text word) { return word == "-h" || word == "--help"; }

[[noreturn]] void refuse(std::string_view fault) {
  throw InvalidInput(text("{}: see `fanfold launch --help`", fault));
}

const Flag& flag_named(Text name) {
  const auto* flag =
      std::find_if(flags.begin(), flags.end(), [&](const Flag& one) { return one.name == name; });
  if (flag == flags.end()) refuse(text("there is no flag {}", excerpt(name)));
  return *flag;
}

void print_help() {
  std::string help =
      text("{}\nUsage: fanfold launch -n WORKERS [OPTIONS] -- COMMAND...\n\nOptions:\n", launch_summary);
  const auto add = [&](std::string_view usage, std::string_view what) {
    help += text("  {:28}{}\n", usage, what);
  };
  add("-h,--help", "Print this help message and exit");
  for (const Flag& flag : flags) add(text("{} {}", flag.name, flag.value), flag.help);
  write_all(STDOUT_FILENO, bytes_of(help += footer), "write standard output");
}

void take_value(const Flag& flag, Text value, LaunchRequest& request) {
  try {
    if (value.empty()) throw InvalidInput("the value is empty");
    flag.take(request, value);
  } catch (const InvalidInput& error) {
    throw InvalidInput(text("{} {}: {}", flag.name, excerpt(value), error.what()));
  }
}

}  // namespace

int launch_from_arguments(std::span<const std::string> arguments) {
  const std::vector<std::string> words = take_flags(
      arguments, [](Text name) { return !asks_for_help(name) && !flag_named(name).value.empty(); });
  LaunchRequest request{.command = {arguments.begin(), arguments.end()}};
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (asks_for_help(*word)) {
      print_help();
      return 0;
    }
    const Flag& flag = flag_named(*word);
    flag.value.empty() ? flag.take(request, "") : take_value(flag, *++word, request);
  }
  if (request.workers == 0) refuse("give the number of workers with -n, before the command");
  if (request.command.empty()) refuse("give a command to run");
  return run_launch(request);
}

}  // namespace fanfold::detail

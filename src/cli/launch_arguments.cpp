#include "cli/launch_arguments.hpp"

#include <algorithm>
#include <climits>

#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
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
  fanfold launch -n 64 --via mpirun --host-file hosts -- python train.py
)";

using Text = const std::string&;

unsigned parse_count(Text value, unsigned least, unsigned max_count) {
  return static_cast<unsigned>(parse_integer(value, least, max_count));
}

Via parse_via(Text value) {
  const auto* name = std::find(via_names.begin(), via_names.end(), value);
  if (name == via_names.end()) throw InvalidInput("give local, mpirun, srun or ssh");
  return static_cast<Via>(name - via_names.begin());
}

std::vector<Flag<LaunchRequest>> launch_flags() {
  return {
      {"-n", "WORKERS", "How many workers to start",
       [](LaunchRequest& request, Text value) { request.workers = parse_count(value, 1, max_launched); }},
      {"-s", "SERVERS", "How many servers to start (0)",
       [](LaunchRequest& request, Text value) { request.servers = parse_count(value, 0, max_launched); }},
      {"--via", "HOW", "How to start them: local, mpirun, srun or ssh",
       [](LaunchRequest& request, Text value) { request.via = parse_via(value); }},
      {"--host-file", "FILE", "The hosts, a line each: `h1 slots=2` or `h1:2`",
       [](LaunchRequest& request, Text value) { request.host_file = value; }},
      {"--encoding", "NAME", "The host file's encoding; default: UTF-8",
       [](LaunchRequest& request, Text value) { request.encoding = parse_encoding(value); }},
      {"--engine", "NAME", "shm, mpi or redis://HOST; through mpirun and srun, mpi",
       [](LaunchRequest& request, Text value) { request.engine = value; }},
      {"--job", "NAME", "The name that others join by; default: a fresh one",
       [](LaunchRequest& request, Text value) { request.job = value; }},
      {"--env", "NAME=VALUE", "Set a variable in every process; repeatable",
       [](LaunchRequest& request, Text value) { request.assignments.push_back(value); }, Repeats::yes},
      {"--tag", "", "Start each line with the rank and a tab",
       [](LaunchRequest& request, Text) { request.tag = true; }},
      {"--keep-going", "", "After a failure, let the rest finish",
       [](LaunchRequest& request, Text) { request.recovery.keep_going = true; }},
      {"--respawn", "N", "Replace a failed process with a newcomer, up to N times in all",
       [](LaunchRequest& request, Text value) {
         request.recovery.respawns = parse_count(value, 0, INT_MAX);
       }},
      {"--restarts", "N", "Start a failed group again, up to N times",
       [](LaunchRequest& request, Text value) {
         request.recovery.restarts = parse_count(value, 0, INT_MAX);
       }},
      {"--dry-run", "", "Print the commands, and run none",
       [](LaunchRequest& request, Text) { request.dry_run = true; }},
  };
}

}  // namespace

int launch_from_arguments(std::span<const std::string> arguments) {
  FlagTable<LaunchRequest> table{{"launch", launch_summary, "-n WORKERS [OPTIONS] -- COMMAND...", footer},
                                 launch_flags()};
  LaunchRequest request;
  if (!table.parse(arguments, request)) return 0;
  if (request.workers == 0) table.refuse("give the number of workers with -n, before the command");
  if (arguments.empty()) table.refuse("give a command to run");
  request.command.assign(arguments.begin(), arguments.end());
  return run_launch(request);
}

}  // namespace fanfold::detail

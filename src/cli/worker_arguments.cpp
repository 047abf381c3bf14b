#include "cli/worker_arguments.hpp"

#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
#include "command/worker_command.hpp"

namespace fanfold::detail {
namespace {

constexpr const char* worker_footer = R"(
A worker may join at any time, before the coordinator too. It needs the coordinator's job key,
in FANFOLD_KEY. On SIGTERM it finishes its tasks and leaves.

Example:
  fanfold worker --engine redis://head --job sweep
)";

}  // namespace

int worker_from_arguments(std::span<const std::string> arguments) {
  using Text = const std::string&;
  FlagTable<WorkerRequest> table{
      {"worker", worker_summary, "--engine URL --job NAME [-j N] [--idle SECONDS]", worker_footer},
      {{"--engine", "URL", "redis://[user:password@]host[:port][/db]; default: FANFOLD_ENGINE",
        [](WorkerRequest& request, Text value) { request.engine = value; }},
       {"--job", "NAME", "The pool's name; default: FANFOLD_JOB",
        [](WorkerRequest& request, Text value) { request.job = value; }},
       {"-j,--jobs", "N", "Tasks at a time; default: the pool's workers, else the cores",
        [](WorkerRequest& request, Text value) { request.workers = parse_jobs(value); }},
       {"--idle", "SECONDS", "How long to wait for a coordinator to come or come back (300)",
        [](WorkerRequest& request, Text value) { request.idle = parse_duration(value); }}}};
  WorkerRequest request;
  if (!table.parse(arguments, request)) return 0;
  // The word is not quoted, since it may be a URL with a password.
  if (!arguments.empty()) table.refuse("a worker takes only flags");
  return run_worker(request);
}

}  // namespace fanfold::detail

#include "cli/dmlc_arguments.hpp"

#include <algorithm>
#include <climits>

#include "base/settings.hpp"
#include "base/text.hpp"
#include "cli/flag_table.hpp"
#include "cli/flag_values.hpp"
#include "launch/dmlc/submit.hpp"

namespace fanfold::detail {
namespace {

using Text = const std::string&;
using DmlcFlag = Flag<DmlcRequest>;

constexpr const char* dmlc_footer = R"(
The flags for memory, files, YARN, Mesos and Kubernetes are accepted and, as in
dmlc-submit, have no effect on these clusters. A link named dmlc-submit acts as this command.

Examples:
  fanfold dmlc-submit --cluster local --num-workers 4 python train.py
  fanfold dmlc-submit --cluster ssh --host-file hosts --num-workers 8 --num-servers 2 ./learner
)";

unsigned parse_amount(Text value, unsigned least, unsigned max_count = max_launched) {
  return static_cast<unsigned>(parse_integer(value, least, max_count));
}

Via parse_cluster(Text value) {
  const auto* name = std::ranges::find(dmlc_cluster_names, value);
  if (name != dmlc_cluster_names.end()) return static_cast<Via>(name - dmlc_cluster_names.begin());
  const bool is_known = value == "yarn" || value == "mesos" || value == "kubernetes";
  throw InvalidInput(fmt::format("{}give local, mpi, slurm, ssh or sge",
                                 is_known ? "Fanfold does not support " + value + "; " : ""));
}

void take_cores(DmlcRequest& request, Text value) {
  request.launch.cores = std::max(request.launch.cores, parse_amount(value, 1));
}

void check_memory(DmlcRequest& /*request*/, Text value) {
  const std::size_t unit = value.find_first_not_of("0123456789.");
  if (unit == 0 || unit + 1 != value.size() ||
      std::string_view("gGmM").find(value.back()) == std::string_view::npos)
    throw InvalidInput("give a number and g or m, such as 1.5g");
}

void ignore(DmlcRequest& /*request*/, Text /*value*/) {}

// A name alone asks for a variable to be passed on, as all are.
void take_variable(DmlcRequest& request, Text value) {
  if (value.find('=') != std::string::npos) return request.launch.assignments.push_back(value);
  if (const std::size_t colon = value.find(':'); colon != std::string::npos)  // as MXNet spells it
    return request.launch.assignments.push_back(std::string(value).replace(colon, 1, "="));
  if (const auto own = setting(value.c_str())) request.launch.assignments.push_back(value + "=" + *own);
}

void take_log_level(DmlcRequest& request, Text value) {
  if (value != "INFO" && value != "DEBUG") throw InvalidInput("give INFO or DEBUG");
  request.is_debugging = value == "DEBUG";
}

std::vector<DmlcFlag> dmlc_flags(bool& has_cluster) {
  using Request = DmlcRequest;
  std::vector<DmlcFlag> flags{
      {"--cluster", "NAME", "local, mpi, slurm, ssh or sge; default: DMLC_SUBMIT_CLUSTER",
       [&has_cluster](Request& request, Text value) {
         request.launch.via = parse_cluster(value);
         has_cluster = true;
       }},
      {"--num-workers", "N", "How many workers to start",
       [](Request& request, Text value) { request.launch.workers = parse_amount(value, 1); }},
      {"--num-servers", "N", "How many servers; with any, a ps-lite scheduler runs here (0)",
       [](Request& request, Text value) { request.launch.servers = parse_amount(value, 0); }},
      {"--host-file", "FILE", "For mpi and ssh, the hosts",
       [](Request& request, Text value) { request.launch.host_file = value; }},
      {"--encoding", "NAME", "The host file's encoding; default: UTF-8",
       [](Request& request, Text value) { request.launch.encoding = parse_encoding(value); }},
      {"--host-ip", "ADDRESS", "Where the tracker or scheduler listens; or auto, ip or dns",
       [](Request& request, Text value) { request.host_ip = value; }},
      {"--sync-dst-dir", "DIR", "For ssh, first copy this folder to DIR on each host",
       [](Request& request, Text value) { request.sync_folder = value; }},
      {"--slurm-worker-nodes", "N", "For slurm, the workers' nodes",
       [](Request& request, Text value) { request.worker_nodes = parse_amount(value, 1); }},
      {"--slurm-server-nodes", "N", "For slurm, the servers' nodes",
       [](Request& request, Text value) { request.server_nodes = parse_amount(value, 0); }},
      {"--local-num-attempt", "N", "Try a failed process again, up to N times; on every cluster",
       [](Request& request, Text value) {
         request.launch.recovery.retries = parse_amount(value, 0, INT_MAX);
       }},
      {"--env", "NAME=VALUE", "Set a variable in every process; repeatable", take_variable, Repeats::yes},
      {"--jobname", "NAME", "The name that the scheduler shows",
       [](Request& request, Text value) { request.launch.title = value; }},
      {"--log-level", "LEVEL", "INFO, or DEBUG for the tracker's steps", take_log_level},
      {"--log-file", "FILE", "Append the log to FILE too",
       [](Request& request, Text value) { request.launch.log_file = value; }},
      {"--queue", "NAME", "For sge, the queue",
       [](Request& request, Text value) { request.launch.queue = value; }},
      {"--sge-log-dir", "DIR", "For sge, a shared folder for its own logs (JOBNAME.log)",
       [](Request& request, Text value) { request.launch.log_folder = value; }},
      {"--worker-cores", "N", "For sge, each process's slots in the environment orte", take_cores},
      {"--server-cores", "N", "", take_cores},
      {"--worker-memory", "SIZE", "", check_memory},
      {"--server-memory", "SIZE", "", check_memory}};
  for (const char* name :
       {"--files", "--archives", "--auto-file-cache", "--hdfs-tempdir", "--yarn-app-classpath",
        "--yarn-app-dir", "--ship-libcxx", "--mesos-master", "--kube-namespace", "--kube-worker-image",
        "--kube-server-image", "--kube-worker-template", "--kube-server-template"}) {
    flags.push_back({name, "VALUE", "", ignore, Repeats::yes});
  }
  return flags;
}

}  // namespace

int dmlc_submit_from_arguments(std::span<const std::string> arguments) {
  bool has_cluster = false;
  FlagTable<DmlcRequest> table{
      {"dmlc-submit", dmlc_summary, "--cluster NAME --num-workers N [OPTIONS] COMMAND...", dmlc_footer,
       Abbreviations::allowed},
      dmlc_flags(has_cluster)};
  DmlcRequest request;
  if (!table.parse(arguments, request)) return 0;
  LaunchRequest& launch = request.launch;
  if (!has_cluster) {
    const std::optional<std::string> cluster = setting("DMLC_SUBMIT_CLUSTER");
    if (!cluster) table.refuse("give --cluster, or set DMLC_SUBMIT_CLUSTER");
    naming_value("DMLC_SUBMIT_CLUSTER", *cluster, [&] { launch.via = parse_cluster(*cluster); });
  }
  // In a launched process it is that process's own attempt.
  if (const auto limit = setting("DMLC_NUM_ATTEMPT"); limit && !setting("FANFOLD_LAUNCHED"))
    naming_value("DMLC_NUM_ATTEMPT", *limit,
                 [&] { launch.recovery.retries = parse_amount(*limit, 0, INT_MAX); });
  if (launch.workers == 0) table.refuse("give --num-workers, before the command");
  if (arguments.empty()) table.refuse("give a command to run");
  launch.command.assign(arguments.begin(), arguments.end());
  return run_dmlc_submit(std::move(request));
}

}  // namespace fanfold::detail

// The PBS family: its directives, and the output of qsub and qstat.
#include <array>

#include "base/text.hpp"
#include "batch/scheduler.hpp"

namespace fanfold::detail {
namespace {

/// Torque, PBS Pro and OpenPBS, and LPBS, which is Torque's commands for one machine.
class Pbs final : public Scheduler {
 public:
  explicit Pbs(PbsKind kind)
      : Scheduler({.submitter = kind == PbsKind::local ? "lqsub" : "qsub",
                   .extension = "pbs",
                   .prefix = "#PBS",
                   .joining_directive = "-j oe",
                   .job_variables = {"PBS_JOBID", "PBS_O_WORKDIR", "PBS_O_HOST", "PBS_JOBNAME",
                                     kind == PbsKind::professional ? "PBS_ARRAY_INDEX" : "PBS_ARRAYID",
                                     "|cat $PBS_NODEFILE"}}),
        kind_(kind) {}

  std::vector<std::string> directives(const Resources& resources,
                                      const std::string& /*shell*/) const override {
    std::vector<std::string> lines;
    const unsigned nodes = resources.nodes.value_or(1);
    std::string memory = resources.megabytes ? fmt::format("mem={}mb", *resources.megabytes) : "";
    if (kind_ == PbsKind::professional && resources.has_layout()) {
      lines.push_back(fmt::format("-l select={}:ncpus={}:mpiprocs={}:ompthreads={}{}", nodes,
                                  resources.cores_per_node(), resources.ppn.value_or(1),
                                  resources.threads.value_or(1), memory.empty() ? "" : ":" + memory));
      memory.clear();
    } else if (resources.has_layout()) {
      lines.push_back(fmt::format("-l nodes={}:ppn={}", nodes, resources.cores_per_node()));
    }
    if (!memory.empty()) lines.push_back("-l " + memory);
    if (resources.seconds) lines.push_back("-l walltime=" + clock_time(*resources.seconds));
    for (const Resources::Option& option : resources.options) lines.push_back(qsub_option(option));
    return lines;
  }

  // The id keeps the name of its server, which need not be the default server.
  std::string id_in(const std::string& printed) const override {
    for (const auto& words : lines_backwards(printed)) {
      if (words.size() == 1 && !leading_id(words[0], ".[").empty()) return words[0];
    }
    return "";
  }

  // The first query has no -x, which means XML output in Torque and needs the job history in PBS Pro.
  QueueState read_state(const std::string& id, Query query) const override {
    using Kind = QueueState::Kind;
    CompletedProcess reply = query({command("qstat"), "-f", id});
    if (has_printed(reply, "Unknown Job")) return {};
    const bool has_finished = has_printed(reply, "Job has finished");
    if (has_finished) reply = query({command("qstat"), "-x", "-f", id});
    const std::string state = has_finished ? "F" : field_in(reply, "job_state");
    if (state.empty()) throw_command_failure(command("qstat"), reply);
    if (state == "R" || state == "E" || state == "B") return {Kind::running, state};
    if (state != "F" && state != "C" && state != "X") return {Kind::queued, state};
    const std::string status =
        field_in(reply, kind_ == PbsKind::professional ? "Exit_status" : "exit_status");
    if (status.empty() || status == "0") return {Kind::gone, state};
    const char* cause = status == "-29" ? " (over its time)" : status == "-27" ? " (out of memory)" : "";
    return {Kind::failed, fmt::format("{}, exit status {}{}", state, status, cause)};
  }

  CompletedProcess cancel(const std::string& id) const override {
    return call_scheduler({command("qdel"), id});
  }

 private:
  std::string command(const char* name) const {
    return fmt::format("{}{}", kind_ == PbsKind::local ? "l" : "", name);
  }
  CompletedProcess run_submitter(const std::string& script) const override {
    return call_scheduler({dialect.submitter, script});
  }

  static std::string field_in(const CompletedProcess& reply, std::string_view name) {
    for (const auto& words : lines_backwards(reply.output)) {
      if (words.size() == 3 && words[0] == name && words[1] == "=") return words[2];
    }
    return "";
  }

  PbsKind kind_;
};

}  // namespace

const Scheduler& pbs_scheduler(PbsKind kind) {
  static const std::array all{Pbs(PbsKind::torque), Pbs(PbsKind::professional), Pbs(PbsKind::local)};
  return all.at(static_cast<std::size_t>(kind));
}

}  // namespace fanfold::detail

// Grid Engine: its directives, and the output of qsub and qstat.
#include "base/text.hpp"
#include "batch/scheduler.hpp"

namespace fanfold::detail {
namespace {

class GridEngine final : public Scheduler {
 public:
  GridEngine()
      : Scheduler({.submitter = "qsub",
                   .extension = "sge",
                   .prefix = "#$",
                   .joining_directive = "-j y",
                   .job_variables = {"JOB_ID", "SGE_O_WORKDIR", "SGE_O_HOST", "JOB_NAME", "SGE_TASK_ID",
                                     "HOSTNAME"}}) {}

  // Grid Engine ignores `#!`, counts slots and not nodes, and takes memory per slot.
  std::vector<std::string> directives(const Resources& resources, const std::string& shell) const override {
    std::vector<std::string> lines{"-cwd"};
    if (!resources.option({"-S"})) lines.push_back("-S " + shell.substr(0, shell.find(' ')));
    const std::uint64_t cores = resources.cores_per_node();
    const std::uint64_t slots = resources.nodes.value_or(1) * cores;
    if (slots > 1 && !resources.option({"-pe"}))
      lines.push_back(fmt::format("-pe {} {}", resources.parallel_environment, slots));
    if (resources.seconds) lines.push_back("-l h_rt=" + clock_time(*resources.seconds));
    if (resources.megabytes)
      lines.push_back(fmt::format("-l h_vmem={}M", (*resources.megabytes + cores - 1) / cores));
    for (const Resources::Option& option : resources.options) lines.push_back(qsub_option(option));
    return lines;
  }

  std::string id_in(const std::string& printed) const override {
    for (const auto& words : lines_backwards(printed)) {
      const bool is_verbose = words.size() >= 3 && words[0] == "Your";
      if (std::string id = leading_id(words[is_verbose ? 2 : 0], ".");
          !id.empty() && (is_verbose || words.size() == 1))
        return id;
    }
    return "";
  }

  QueueState read_state(const std::string& id, Query query) const override {
    using Kind = QueueState::Kind;
    const CompletedProcess reply = query({"qstat"});
    if (reply.status != 0) throw_command_failure("qstat", reply);
    for (const auto& words : lines_backwards(reply.output)) {
      if (words.size() < 5 || words[0] != id) continue;
      const std::string& state = words[4];
      if (state.find('E') != std::string::npos) return {Kind::failed, state + reason_for_error(id, query)};
      return {state.find_first_of("rt") != std::string::npos ? Kind::running : Kind::queued, state};
    }
    return {};
  }

  CompletedProcess cancel(const std::string& id) const override { return call_scheduler({"qdel", id}); }

 private:
  CompletedProcess run_submitter(const std::string& script) const override {
    return call_scheduler({"qsub", "-terse", script});
  }

  static std::string reason_for_error(const std::string& id, Query query) {
    const std::string details = query({"qstat", "-j", id}).output;
    const std::size_t start = details.find("error reason");
    return start == std::string::npos ? ""
                                      : " (" + details.substr(start, details.find('\n', start) - start) + ")";
  }
};

}  // namespace

const Scheduler& grid_engine_scheduler() {
  static const GridEngine grid_engine;
  return grid_engine;
}

}  // namespace fanfold::detail

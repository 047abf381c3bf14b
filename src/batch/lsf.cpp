// LSF: its directives, and the output of bsub and bjobs.
#include "base/files.hpp"
#include "base/text.hpp"
#include "batch/scheduler.hpp"

namespace fanfold::detail {
namespace {

class Lsf final : public Scheduler {
 public:
  Lsf()
      : Scheduler({.submitter = "bsub",
                   .extension = "lsf",
                   .prefix = "#BSUB",
                   .job_variables = {"LSB_JOBID", "LS_SUBCWD", "|hostname", "LSB_JOBNAME", "LSB_JOBINDEX",
                                     "LSB_HOSTS"}}) {}

  std::vector<std::string> directives(const Resources& resources,
                                      const std::string& /*shell*/) const override {
    std::vector<std::string> lines;
    if (resources.has_layout()) {
      lines.push_back(fmt::format("-n {}", resources.nodes.value_or(1) * resources.cores_per_node()));
      lines.push_back(fmt::format("-R \"span[ptile={}]\"", resources.cores_per_node()));
    }
    if (resources.seconds) lines.push_back(fmt::format("-W {}", (*resources.seconds + 59) / 60));
    // Without a unit, LSF would use the unit that the site has configured.
    if (resources.megabytes) lines.push_back(fmt::format("-M {}MB", *resources.megabytes));
    for (const Resources::Option& option : resources.options) {
      const std::string line = qsub_option(option, "-J");
      const bool is_own_flag = !option.key.starts_with('-') && line.starts_with("-l ");
      lines.push_back(is_own_flag ? passed_through({"-" + option.key, option.value}) : line);
    }
    return lines;
  }

  std::string id_in(const std::string& printed) const override {
    const std::size_t end = printed.rfind("> is submitted");
    const std::size_t start = end == std::string::npos ? end : printed.rfind("Job <", end);
    return start == std::string::npos ? "" : leading_id(printed.substr(start + 5), ">");
  }

  QueueState read_state(const std::string& id, Query query) const override {
    using Kind = QueueState::Kind;
    const CompletedProcess reply = query({"bjobs", "-a", id});
    if (has_printed(reply, fmt::format("Job <{}> is not found", id))) return {};
    for (const auto& words : lines_backwards(reply.output)) {
      if (words.size() < 3 || words[0] != id) continue;
      const std::string& state = words[2];
      if (state == "EXIT" || state == "ZOMBI") return {Kind::failed, state};
      return {state == "DONE" ? Kind::gone : state == "RUN" ? Kind::running : Kind::queued, state};
    }
    throw_command_failure("bjobs", reply);
  }

  CompletedProcess cancel(const std::string& id) const override { return call_scheduler({"bkill", id}); }

 private:
  // bsub reads directives only from a script on its standard input.
  CompletedProcess run_submitter(const std::string& script) const override {
    return call_scheduler({"bsub"}, read_file(script));
  }
};

}  // namespace

const Scheduler& lsf_scheduler() {
  static const Lsf lsf;
  return lsf;
}

}  // namespace fanfold::detail

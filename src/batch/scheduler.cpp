#include "batch/scheduler.hpp"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

const Scheduler* find_scheduler(std::string_view backend) {
  if (backend == "slurm") return &slurm_scheduler();
  if (backend == "pbs" || backend == "torque") return &pbs_scheduler(PbsKind::torque);
  if (backend == "pbspro" || backend == "openpbs") return &pbs_scheduler(PbsKind::professional);
  if (backend == "lpbs") return &pbs_scheduler(PbsKind::local);
  if (backend == "sge") return &grid_engine_scheduler();
  return backend == "lsf" ? &lsf_scheduler() : nullptr;
}

std::string Scheduler::submit(const std::string& script) const {
  const CompletedProcess reply = run_submitter(script);
  if (reply.status != 0)
    throw Error(fmt::format("{} has refused the job: {}", dialect.submitter, reply.last_output()));
  std::string id = id_in(reply.output);
  if (id.empty())
    throw Error(fmt::format("{} has given no job id: {}", dialect.submitter, reply.last_output()));
  return id;
}

QueueState Scheduler::state(const std::string& id) const {
  return read_state(id, [](const std::vector<std::string>& command) { return call_scheduler(command); });
}

CompletedProcess call_scheduler(const std::vector<std::string>& command, std::string_view input) {
  constexpr double timeout_seconds = 180;
  // Grid Engine's qstat may list every job of the cluster, in about 120 bytes each.
  constexpr std::size_t max_reply_bytes = 64U << 20U;
  return run_subprocess(command, Deadline(timeout_seconds), input, {{"LC_MESSAGES", "C"}}, max_reply_bytes);
}

bool has_printed(const CompletedProcess& reply, std::string_view words) {
  return reply.output.find(words) != std::string::npos || reply.errors.find(words) != std::string::npos;
}

void throw_command_failure(std::string_view program, const CompletedProcess& reply) {
  throw Error(fmt::format("{} has failed: {}", program, reply.last_output()));
}

std::vector<std::vector<std::string>> lines_backwards(const std::string& printed) {
  std::vector<std::vector<std::string>> lines;
  std::istringstream in(printed);
  for (std::string line; std::getline(in, line);) {
    std::istringstream words(line);
    lines.emplace_back(std::istream_iterator<std::string>(words), std::istream_iterator<std::string>());
    if (lines.back().empty()) lines.pop_back();
  }
  std::ranges::reverse(lines);
  return lines;
}

std::string leading_id(const std::string& word, std::string_view separators) {
  const std::size_t end = word.find_first_not_of("0123456789");
  return end == std::string::npos || separators.find(word[end]) != std::string_view::npos
             ? word.substr(0, end)
             : "";
}

std::string clock_time(std::int64_t seconds) {
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string directive_word(const std::string& value) {
  const bool needs_quotes =
      value.find_first_of(" \t") != std::string::npos && value.find_first_of("\"'") == std::string::npos;
  return needs_quotes ? '"' + value + '"' : value;
}

std::string passed_through(const Resources::Option& option) {
  if (!option.value) return option.key;
  return option.key.starts_with("--") ? option.key + "=" + directive_word(*option.value)
                                      : option.key + " " + *option.value;
}

std::string qsub_option(const Resources::Option& option, std::string_view name_flag) {
  if (option.key.starts_with('-')) return passed_through(option);
  const std::map<std::string, std::string_view> flags{
      {"jobname", name_flag}, {"queue", "-q"}, {"stdout", "-o"}, {"stderr", "-e"}};
  if (const auto flag = flags.find(option.key); flag != flags.end())
    return fmt::format("{} {}", flag->second, directive_word(option.value.value_or("")));
  return fmt::format("-l {}{}", option.key, option.value ? "=" + directive_word(*option.value) : "");
}

}  // namespace fanfold::detail

#include "command/pipeline_check.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iterator>
#include <sstream>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view opt_out = "set +o pipefail;";
/// Above the descriptors that commands redirect by number, and those that bash takes for itself.
constexpr int lowest_report_descriptor = 40;

// `set -o pipefail` would not do. It reports only the last stage that failed, forgets a pipeline that another
// command follows, and makes `sort | head -1 && next` skip `next` whenever `sort` gets SIGPIPE. So a trap
// reads PIPESTATUS before each command, and when a function or a subshell ends, and changes nothing else.
// A subshell does not inherit the EXIT trap, so each sets its own. Passing "$_" last keeps its value. A file
// that is sourced keeps the shell's rule, as any other script does.
constexpr std::string_view trap_setup =
    R"(fanfold_check() { )"
    R"(if (($# > 2)) && [[ $fanfold_pipefail && ${*:1:$#-1} == *[1-9]* && ! -f ${BASH_SOURCE[1]-} ]]; then )"
    R"(builtin echo "${@:1:$#-1}" >&"$fanfold_reports"; fi; )"
    R"([[ $BASHPID == "$fanfold_shell" ]] || { fanfold_shell=$BASHPID; trap "$fanfold_trap" EXIT; }; )"
    R"(case $BASH_COMMAND in )"
    R"("set "*+*"o pipefail"*) fanfold_pipefail= ;; "set "*-*"o pipefail"*) fanfold_pipefail=1 ;; esac; }; )"
    R"(fanfold_pipefail=1 fanfold_shell= )"
    R"(fanfold_trap='{ fanfold_check "${PIPESTATUS[@]}" "$_"; } 2>/dev/null'; )"
    R"(set -T; trap "$fanfold_trap" DEBUG RETURN)";

// The shell also hides a crash in `a; b` and in `b $(a)`. The ERR trap sees each failure that the command
// does not test itself, as it does in `a || b` and `if a`.
constexpr std::string_view error_trap_setup =
    R"(fanfold_report() { builtin echo "$1" >&"$fanfold_reports"; }; )"
    R"(set -E; trap '{ fanfold_report "$?" "$_"; } 2>/dev/null' ERR)";

}  // namespace

bool is_crash_status(int status) {
  constexpr std::array fatal{SIGKILL, SIGTERM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
  return std::ranges::any_of(fatal, [status](int signal) { return status == signal_status(signal); });
}

void require_pipeline_checks(std::string_view command, const Shell& shell) {
  if (shell.dialect() == Dialect::bash || command.starts_with(opt_out) ||
      command.find('|') == std::string_view::npos ||
      !scan_script(command, {}, shell.dialect()).has_pipeline) {
    return;
  }
  throw InvalidInput(fmt::format(
      "--fold needs bash to see a failure inside a pipeline, and this host has none: install bash, or "
      "start the command with `{}` to judge a pipeline by its last command alone",
      opt_out));
}

std::string StageFailure::describe() const {
  if (stages == 1) {
    return fmt::format(
        "crashed: one of its commands was killed by signal {}; if that is harmless, add `|| true` to that "
        "command",
        status - signal_status(0));
  }
  const std::string location = fmt::format("command {} of {} in a pipeline", stage, stages);
  if (is_crash_status(status))
    return fmt::format("crashed: {} was killed by signal {}", location, status - signal_status(0));
  return fmt::format("failed: {} exited with status {}; if that is harmless, start the command with `{}`",
                     location, status, opt_out);
}

PipelineCheck::PipelineCheck(std::string line, const Shell& shell) : line_(std::move(line)) {
  if (shell.dialect() != Dialect::bash) {
    require_pipeline_checks(line_, shell);
    if (line_.starts_with(opt_out)) line_.erase(0, opt_out.size());  // sh may not know the option
    return;
  }
  const bool checks_pipelines = shell.may_run_pipeline(line_);
  const bool checks_lists = shell.may_run_list(line_) && !line_.starts_with(opt_out);
  if (!checks_pipelines && !checks_lists) return;
  constexpr std::string_view action = "make a file for the statuses of a pipeline";
  const Fd file = checked_fd(::memfd_create("fanfold-pipelines", MFD_CLOEXEC), action);
  reports_ = checked_fd(::fcntl(file.get(), F_DUPFD, lowest_report_descriptor), action);
  line_ = fmt::format("fanfold_reports={}; {}; {}\n{}", reports_.get(), checks_lists ? error_trap_setup : ":",
                      checks_pipelines ? trap_setup : ":", line_);
}

std::optional<StageFailure> PipelineCheck::failure() const {
  if (!reports_) return std::nullopt;
  std::optional<StageFailure> first;
  std::optional<StageFailure> lone_crash;
  std::istringstream reports(read_file(fmt::format("/proc/self/fd/{}", reports_.get())));
  for (std::string report; std::getline(reports, report);) {
    std::istringstream words(report);
    const std::vector<int> statuses(std::istream_iterator<int>(words), {});
    for (std::size_t stage = 1; stage <= statuses.size(); ++stage) {
      const StageFailure each{stage, statuses.size(), statuses[stage - 1]};
      // Not a crash: SIGTERM is how a script stops its own background process, as in `kill $!; wait $!`.
      if (each.stages == 1 && each.status == signal_status(SIGTERM)) continue;
      if (is_crash_status(each.status) && each.stages > 1) return each;
      if (is_crash_status(each.status) && !lone_crash) lone_crash = each;
      // The last status is not hidden, and may be the answer to a question, as in `if a | grep -q b`.
      const bool is_failure =
          each.status != 0 && each.status != signal_status(SIGPIPE) && stage < each.stages;
      if (is_failure && !first) first = each;
    }
  }
  return lone_crash ? lone_crash : first;
}

}  // namespace fanfold::detail

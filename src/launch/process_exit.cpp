#include "launch/process_exit.hpp"

#include <algorithm>
#include <csignal>
#include <deque>

#include "base/text.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t quoted_lines = 10;

// Compares the shell's status, so that a kill is recognised behind a wrapper script too. SIGABRT and SIGPIPE
// are left out, because they are how programs react to the loss of a peer.
bool was_killed(const ProcessExit& process_exit) {
  const auto signals = {SIGKILL, SIGTERM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGXCPU};
  return std::ranges::any_of(signals,
                             [&](int signal) { return process_exit.status() == signal_status(signal); });
}

/// What a terminal would be left showing of a line that a progress bar has redrawn.
std::string_view last_drawn(std::string_view line) {
  line = line.substr(0, line.find_last_not_of('\r') + 1);
  return line.substr(line.rfind('\r') + 1);
}

}  // namespace

// Open MPI aborts a rank whose peer has gone before Fanfold can report anything, so only its message shows
// the reason.
bool ProcessExit::blames_peer() const {
  return !was_killed(*this) &&
         (has_lost_peer || last_errors.find("error occurred in Socket closed") != std::string::npos);
}

std::string ProcessExit::headline(const Plan& plan) const {
  const std::string again = start.attempt == 0 ? "" : fmt::format(", attempt {}", start.attempt);
  return fmt::format("rank {} ({}{}, process {} on {}) {}", start.rank, plan.role(start.rank), again, pid,
                     host, external_cause.empty() ? describe_exit(wait_status) : external_cause);
}

std::string quote_errors(std::string_view last_errors) {
  std::deque<std::string_view> lines;
  for (std::string_view rest = last_errors; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    lines.push_back(last_drawn(line));
    if (lines.size() > quoted_lines) lines.pop_front();
  }
  std::string quoted = lines.empty() ? "" : ". Its last error output:";
  for (const std::string_view line : lines) quoted += fmt::format("\n  | {}", line);
  return quoted;
}

void put_cause_first(std::vector<ProcessExit>& failures) {
  const auto others = std::stable_partition(failures.begin(), failures.end(), was_killed);
  std::stable_partition(others, failures.end(),
                        [](const ProcessExit& failure) { return !failure.blames_peer(); });
}

}  // namespace fanfold::detail

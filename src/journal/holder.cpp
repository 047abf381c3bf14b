#include "journal/holder.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <filesystem>
#include <vector>

#include "base/files.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view unknown_word = "-";

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  while (!line.empty()) {
    const std::size_t end = std::min(line.find_first_of(" \n"), line.size());
    if (end > 0) words.push_back(line.substr(0, end));
    line.remove_prefix(std::min(end + 1, line.size()));
  }
  return words;
}

/// Printable, with no spaces, and never empty.
std::string as_word(std::string_view content) {
  std::string word(content.empty() ? unknown_word : content);
  std::ranges::replace_if(
      word, [](char letter) { return letter < '!' || letter > '~'; }, '_');
  return word;
}

template <class Number>
Number number_or_zero(std::string_view word) {
  Number number = 0;
  std::from_chars(word.data(), word.data() + word.size(), number);
  return number;
}

std::string link_target(const char* path) {
  std::error_code unreadable;
  return std::filesystem::read_symlink(path, unreadable);
}

/// This tests the process-wide SIGKILL, which stays pending until the process is gone. A thread's own pending
/// signal is cleared before the thread starts to exit.
bool was_killed(pid_t pid) { return is_pending(SIGKILL, pid).value_or(true); }

struct ProcessState {
  std::uint64_t started = 0;
  Holder::Life life = Holder::Life::unknown;
};

ProcessState state_of(pid_t pid) {
  const std::string stat = read_if_possible(fmt::format("/proc/{}/stat", pid));
  const auto words = words_of(std::string_view(stat).substr(stat.rfind(')') + 1));
  if (words.size() < 20) return {};
  // Fields are numbered as in proc(5), where the third follows the command's name.
  const auto field = [&](std::size_t number) { return number_or_zero<std::uint64_t>(words[number - 3]); };
  const bool zombie = words[0] == "Z" || words[0] == "X";
  const bool exiting = (field(9) & 4U) != 0;
  // The other threads of a zombie may still be writing.
  if (zombie && field(20) <= 1) return {field(22), Holder::Life::dead};
  return {field(22), zombie || exiting || was_killed(pid) ? Holder::Life::dying : Holder::Life::alive};
}

std::string this_host() { return as_word(host_name()); }

std::string this_scope() {
  const std::string boot = read_if_possible("/proc/sys/kernel/random/boot_id");
  const std::string pids = link_target("/proc/self/ns/pid");
  const bool proc_is_ours = number_or_zero<pid_t>(link_target("/proc/self")) == ::getpid();
  if (boot.empty() || pids.empty() || !proc_is_ours) return std::string(unknown_word);
  // A time namespace shifts the start times that /proc shows.
  return as_word(
      fmt::format("{},{},{}", boot.substr(0, boot.find('\n')), pids, link_target("/proc/self/ns/time")));
}

}  // namespace

Holder Holder::this_process() {
  const auto period = std::chrono::ceil<std::chrono::milliseconds>(liveness_period());
  return {this_host(), this_scope(), ::getpid(), state_of(::getpid()).started,
          static_cast<std::uint64_t>(period.count())};
}

std::optional<Holder> Holder::parse(std::string_view line) {
  const auto words = words_of(line);
  if (words.size() < 5 || !line.ends_with('\n')) return std::nullopt;
  Holder holder{as_word(words[0]), as_word(words[1]), number_or_zero<pid_t>(words[2]),
                number_or_zero<std::uint64_t>(words[3]), number_or_zero<std::uint64_t>(words[4])};
  if (holder.pid <= 0 || holder.period_ms == 0) return std::nullopt;
  return holder;
}

std::string Holder::line() const {
  return fmt::format("{} {} {} {} {}\n", host, scope, pid, started, period_ms);
}

std::string Holder::name() const { return fmt::format("process {} on {}", pid, host); }

Holder::Life Holder::life() const {
  if (scope == unknown_word || scope != this_scope() || host != this_host()) return Life::unknown;
  const ProcessState state = state_of(pid);
  if (state.life != Life::unknown) return state.started == started ? state.life : Life::dead;
  // /proc may hide other users' processes.
  return ::kill(pid, 0) != 0 && errno == ESRCH ? Life::dead : Life::unknown;
}

}  // namespace fanfold::detail

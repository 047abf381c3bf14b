#include "view/status_report.hpp"

#include <array>
#include <ctime>

#include "base/text.hpp"
#include "view/figures.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t most_characters = 400;

/// The bytes of the first character if it is printable UTF-8, and else 0.
std::size_t printable_prefix(std::string_view content) {
  const auto byte = [&](std::size_t at) {
    return at < content.size() ? static_cast<unsigned char>(content[at]) : 0U;
  };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7F ? 1 : 0;
  if (byte(0) < 0xC2 || byte(0) > 0xF4) return 0;
  const std::size_t size = 2U + (byte(0) >= 0xE0 ? 1U : 0U) + (byte(0) >= 0xF0 ? 1U : 0U);
  unsigned code = byte(0) & (0x7FU >> size);
  for (std::size_t at = 1; at < size; ++at) {
    if ((byte(at) & 0xC0U) != 0x80U) return 0;
    code = code << 6U | (byte(at) & 0x3FU);
  }
  // Below these lie overlong forms, and the C1 controls, which terminals obey.
  constexpr std::array<unsigned, 3> lowest = {0xA0, 0x800, 0x10000};
  return code >= lowest.at(size - 2) && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? size : 0;
}

/// Users' text on one line, with everything that could steer a terminal escaped.
std::string printable(std::string_view content) {
  while (content.ends_with('\n')) content.remove_suffix(1);
  std::string shown;
  for (std::size_t count = 0; !content.empty() && count < most_characters; ++count) {
    const std::size_t size = printable_prefix(content);
    if (size > 0) {
      shown += content.substr(0, size);
    } else {
      shown += content[0] == '\n' ? "\\n" : text("\\x{:02x}", static_cast<unsigned char>(content[0]));
    }
    content.remove_prefix(size > 0 ? size : 1);
  }
  return content.empty() ? shown : shown + "...";
}

std::string row(std::string_view label, const std::string& content) {
  return content.empty() ? "" : text("{:<10}{}\n", label, content);
}

std::string describe_state(const RunStatus& status) {
  const std::string_view state = state_of(status);
  if (status.holder) return text("{} ({})", state, printable(*status.holder));
  const bool ended_well =
      state == name_of(StopReason::complete) || state == name_of(StopReason::target_reached);
  return text("{}{}", state, ended_well ? "" : " (the same call resumes it)");
}

std::string describe_tasks(const Progress& progress) {
  std::string tasks = format_position(progress);
  if (progress.failed > 0) tasks += text(", {} failed", format_count(progress.failed));
  if (progress.resumed > 0) tasks += text(", {} from the journal", format_count(progress.resumed));
  return tasks;
}

std::string describe_time(const Progress& progress, bool running) {
  std::string time = format_duration(progress.elapsed_seconds);
  if (progress.tasks_per_second > 0) time += text(" at {}", format_rate(progress.tasks_per_second));
  if (running && progress.seconds_left) time += text(", {} left", format_duration(*progress.seconds_left));
  return time;
}

std::string local_time(double seconds) {
  if (!(seconds > 0 && seconds < 1e11)) return {};
  const auto whole = static_cast<std::time_t>(seconds);
  std::tm parts{};
  ::localtime_r(&whole, &parts);
  std::array<char, 64> shown{};
  return {shown.data(), std::strftime(shown.data(), shown.size(), "%Y-%m-%d %H:%M:%S %Z", &parts)};
}

std::string failure_rows(const RunSnapshot& snapshot) {
  std::string rows;
  for (const Failure& failure : snapshot.failures) {
    rows += row(rows.empty() ? "failures" : "",
                text("task {} ({}): {}", failure.index, name_of(failure.kind), printable(failure.message)));
  }
  if (rows.empty() || snapshot.progress.failed <= snapshot.failures.size()) return rows;
  return rows +
         row("", text("and {} more", format_count(snapshot.progress.failed - snapshot.failures.size())));
}

}  // namespace

std::string status_text(const RunStatus& status) {
  const RunSnapshot& snapshot = status.snapshot;
  const Progress& progress = snapshot.progress;
  std::string report = row("run", printable(snapshot.title)) + row("state", describe_state(status));
  const bool reported = status.updated > 0 || !snapshot.title.empty();
  if (!reported) return report + row("tasks", "not reported");
  report += row("error", printable(snapshot.error));
  report += row("tasks", describe_tasks(progress));
  report += row("time", describe_time(progress, status.holder.has_value()));
  report += row("fold", printable(snapshot.fold));
  if (progress.estimate) report += row("estimate", format_estimate(*progress.estimate, locale_charset()));
  report += row("seed", std::to_string(snapshot.seed));
  report += row("updated", local_time(status.updated));
  return report + failure_rows(snapshot);
}

std::string status_json(const RunStatus& status) { return json_of(status); }

}  // namespace fanfold::detail

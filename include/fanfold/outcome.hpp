// What a run reports: its progress, its failed tasks, and why it stopped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fanfold {

/// A task's position in the input, from 0.
using Index = std::uint64_t;

/// The numbers are part of the stored format.
enum class FailureKind : std::uint8_t { error = 0, crash = 1, timeout = 2 };

struct Failure {
  Index index = 0;
  FailureKind kind = FailureKind::error;
  std::string message;
  std::string traceback;
};

enum class StopReason : std::uint8_t { complete, target_reached, halted, interrupted };

constexpr std::string_view name_of(FailureKind kind) {
  if (kind == FailureKind::error) return "error";
  return kind == FailureKind::crash ? "crash" : "timeout";
}

constexpr std::string_view name_of(StopReason reason) {
  if (reason == StopReason::complete) return "complete";
  if (reason == StopReason::target_reached) return "target_reached";
  return reason == StopReason::halted ? "halted" : "interrupted";
}

/// The fold's current value. If the value has many elements, this is the element with the largest standard
/// error, or else the last element.
struct Estimate {
  double value = 0;
  std::optional<double> standard_error;
};

struct Progress {
  Index done = 0;
  Index failed = 0;
  /// How many of `done` came from the journal.
  Index resumed = 0;
  std::optional<Index> total;
  double elapsed_seconds = 0;
  double tasks_per_second = 0;
  /// Until the items run out or the error target is met, whichever is expected first.
  std::optional<double> seconds_left;
  std::optional<Estimate> estimate;
};

}  // namespace fanfold

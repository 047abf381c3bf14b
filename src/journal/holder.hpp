// The process that a lease file names, and the test of whether that process is still alive.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fanfold::detail {

struct Holder {
  enum class Life { alive, dying, dead, unknown };

  std::string host;
  /// The boot id and the namespaces, within which `pid` and `started` name one process. "-" if unknown.
  std::string scope;
  pid_t pid = 0;
  /// In clock ticks since boot.
  std::uint64_t started = 0;
  /// The holder's own liveness period, which sets how often it renews.
  std::uint64_t period_ms = 0;

  static Holder this_process();
  static std::optional<Holder> parse(std::string_view line);
  std::string line() const;

  /// "process 123 on node7".
  std::string name() const;
  /// Unknown for a process that cannot be seen from here.
  Life life() const;
};

}  // namespace fanfold::detail

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/deadline.hpp"
#include "map/workload.hpp"

namespace fanfold::detail {

/// The keeper is a fork of the caller, and its runners use the caller's copy of the workload.
struct ForkedKeeper {
  std::shared_ptr<Workload> workload;
};

/// The keeper is a fresh program, which calls `serve_as_keeper`.
struct ExecutedKeeper {
  std::string executable;
  std::vector<std::string> arguments;

  // What tells another host which of its own programs will do.
  enum class Kind : std::uint8_t { users_program, fanfold_command, python };
  Kind kind = Kind::users_program;
  /// Such as "3.11".
  std::string python_version;
  /// For another installation of that version, without its name.
  std::vector<std::string> portable_arguments;
};

/// This link still leads to the running program after a rebuild has replaced its file.
inline constexpr const char* own_executable = "/proc/self/exe";

struct PoolSpec {
  std::variant<ForkedKeeper, ExecutedKeeper> keeper;
  /// For `Workload::start`.
  Value setup;
  std::optional<std::int64_t> workers;
  std::optional<std::int64_t> threads;
  std::optional<std::string> engine;
  std::optional<std::string> job;
  /// Called while the pool waits for its engine.
  Deadline::InterruptCheck check_interrupts = nullptr;
  /// Whether the tasks come from another host, whose directories this one may lack.
  bool is_away = false;
};

/// Where a pool runs.
struct PoolPlace {
  std::string engine;
  /// Only on Redis.
  std::string job;

  bool spans_hosts() const { return engine != "shm"; }
  bool is_mpi() const { return engine == "mpi"; }
};

/// Completes what was given from the environment, and throws `InvalidInput` if that is no place.
PoolPlace find_pool_place(const std::optional<std::string>& engine, const std::optional<std::string>& job);

struct PoolSize {
  /// On this host. Zero only if the pool spans hosts.
  unsigned workers = 1;
  unsigned threads = 1;
};

/// Applies the defaults, and throws `InvalidInput` for a setting that cannot be met.
PoolSize check_pool(const PoolSpec& spec);

}  // namespace fanfold::detail

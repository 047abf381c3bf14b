#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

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
};

struct PoolSpec {
  std::variant<ForkedKeeper, ExecutedKeeper> keeper;
  /// For `Workload::start`.
  Value setup;
  std::optional<std::int64_t> workers;
  std::optional<std::int64_t> threads;
  std::optional<std::string> engine;
  std::optional<std::string> job;
};

struct PoolSize {
  unsigned workers = 1;
  unsigned threads = 1;
};

/// Applies the defaults, and throws `InvalidInput` for a setting that cannot be met.
PoolSize check_pool(const PoolSpec& spec);

}  // namespace fanfold::detail

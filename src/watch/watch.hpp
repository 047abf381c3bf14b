#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fanfold::detail {

/// All that `fanfold watch` was asked for.
struct WatchRequest {
  /// Empty for a tally.
  std::string run_dir;
  std::optional<std::string> engine;
  std::string job;
  std::string tally;
  /// Zero for any free one.
  std::optional<unsigned> web_port;
  std::vector<std::string> files;
  bool once = false;
};

/// Returns the exit status.
int run_watch(const WatchRequest& request);

}  // namespace fanfold::detail

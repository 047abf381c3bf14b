// The user's secret, from which the keys that encrypt a job's data are derived.
#pragma once

#include <string>

namespace fanfold::detail {

/// `FANFOLD_KEY`, or else the content of a file that only this user can read, made on first use.
struct JobKey {
  static JobKey load();

  std::string secret;
  /// Where it came from, for messages.
  std::string source;
};

}  // namespace fanfold::detail

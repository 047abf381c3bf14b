#pragma once

#include <string>
#include <vector>

#include "base/deadline.hpp"
#include "launch/variables.hpp"

namespace fanfold::detail {

struct CompletedProcess {
  /// As a shell gives it: 127 for a program that cannot run, and 124 for one that outlasted the deadline.
  int status = 0;
  std::string output;
  std::string errors;

  /// What it printed last, for a message.
  std::string last_words() const;
};

/// Runs a short command on PATH to its end. It may use the terminal, as ssh does to ask for a password. Any
/// process may call this, with threads and signal handlers too. Throws `Error` if it prints more than
/// `max_bytes` on a stream.
CompletedProcess ask(const std::vector<std::string>& command, Deadline deadline, std::string_view input = {},
                     const Variables& more_variables = {}, std::size_t max_bytes = std::string::npos);

}  // namespace fanfold::detail

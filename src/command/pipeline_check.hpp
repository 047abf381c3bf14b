// Detects failures that the shell hides. The shell reports only the status of the last command, so a fold
// would accept the incomplete output of `a | b` or `a; b` after `a` had crashed.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "command/invocation.hpp"

namespace fanfold::detail {

/// Whether a shell's exit status says that a command was killed or has crashed.
bool is_crash_status(int status);

/// Throws `InvalidInput` if the command has a pipeline that this shell cannot check.
void require_pipeline_checks(std::string_view command, const Shell& shell);

/// A command that failed or crashed. A command outside a pipeline is stage 1 of 1.
struct StageFailure {
  /// From 1.
  std::size_t stage = 0;
  std::size_t stages = 0;
  /// As the shell reports it.
  int status = 0;

  /// The cause and the cure, to follow the command's text in a message.
  std::string describe() const;
};

/// Wraps one command line in traps that make bash report the exit status of every stage of its pipelines.
class PipelineCheck {
 public:
  PipelineCheck(std::string line, const Shell& shell);

  /// The wrapped line. The shell must be a child of this process, since it inherits the descriptor for the
  /// reports.
  const std::string& line() const { return line_; }
  /// Call this after the shell has exited. Returns a crash if there was any, and otherwise the first failure.
  std::optional<StageFailure> failure() const;

 private:
  std::string line_;
  /// An in-memory file that the shell inherits. Each line holds the exit statuses of one pipeline.
  Fd reports_;
};

}  // namespace fanfold::detail

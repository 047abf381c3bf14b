#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "command/invocation.hpp"

// Finds the failures that a pipeline hides, and the crashes that a list hides: the shell reports only the
// status of the last command.
namespace fanfold::detail {

/// Whether a shell's exit status says that a command was killed or has crashed.
bool is_crash_status(int status);

/// Throws `InvalidInput` if the command has a pipeline that this shell cannot check.
void require_pipeline_checks(std::string_view command, const Shell& shell);

/// A command that ended badly. One that is in no pipeline is stage 1 of 1.
struct StageFailure {
  /// From 1.
  std::size_t stage = 0;
  std::size_t stages = 0;
  /// As the shell reports it.
  int status = 0;

  /// The cause and the cure, to follow the command's text in a message.
  std::string describe() const;
};

/// Makes the shell report on the pipelines of one command line.
class PipelineCheck {
 public:
  PipelineCheck(std::string line, const Shell& shell);

  /// What the shell is to run, in a child of this process.
  const std::string& line() const { return line_; }
  /// Once the shell has ended: a crash, or else the first failure.
  std::optional<StageFailure> failure() const;

 private:
  std::string line_;
  /// Open in the shell too. Each line holds the statuses of one pipeline.
  Fd reports_;
};

}  // namespace fanfold::detail

#pragma once

#include <sys/types.h>

#include <atomic>
#include <optional>

#include "base/clock.hpp"
#include "command/invocation.hpp"
#include "command/pipeline_check.hpp"
#include "fanfold/bytes.hpp"

namespace fanfold::detail {

struct Finished {
  /// The errno of a program that could not be executed, in which case nothing else is set.
  int start_error = 0;
  /// As from `waitpid`.
  int wait_status = 0;
  bool timed_out = false;
  Blob output;
  Blob errors;
  /// For a caller that has made a `PipelineCheck`.
  std::optional<StageFailure> failed_stage;
};

/// Runs a program in a process group of its own, whose id is in `process_group` meanwhile, and captures what
/// it prints until it exits. Past `limit` it is ended with all its descendants. The caller must have no
/// signal handlers, since the child borrows its memory.
Finished spawn_and_wait(const Invocation& invocation, std::optional<Duration> limit,
                        std::atomic<pid_t>& process_group);

}  // namespace fanfold::detail

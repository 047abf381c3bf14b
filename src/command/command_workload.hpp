#pragma once

#include <memory>
#include <optional>

#include "base/clock.hpp"
#include "command/command_template.hpp"
#include "command/shell.hpp"
#include "fold/spec.hpp"
#include "map/workload.hpp"

namespace fanfold::detail {

struct CommandSpec {
  CommandTemplate command;
  Shell shell;
  FoldKind fold = FoldKind::none;
  std::optional<Duration> timeout;
  /// Whether a command that dies of a signal counts as a crash, and so is run again.
  bool reruns_crashes = false;
  /// Each task prints its line instead of running it.
  bool dry_run = false;
};

/// Runs the command once per item, which is a list of texts. A result is a `TaskRecord`; in a fold it is the
/// numbers that the command printed, and the record is the note.
std::shared_ptr<Workload> command_workload(CommandSpec spec);

}  // namespace fanfold::detail

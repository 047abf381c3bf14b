#pragma once

#include <memory>
#include <optional>

#include "base/clock.hpp"
#include "command/invocation.hpp"
#include "command/shell/command_template.hpp"
#include "fold/spec.hpp"
#include "pool/pool_spec.hpp"

namespace fanfold::detail {

struct CommandSpec {
  CommandTemplate command;
  /// It is found from the caller's directory, wherever a task starts.
  std::string relative_program;
  Shell shell;
  FoldKind fold = FoldKind::none;
  std::optional<Duration> timeout;
  /// Whether a command that dies of a signal counts as a crash, and so is run again.
  bool reruns_crashes = false;
  /// Each task prints its line instead of running it.
  bool dry_run = false;
};

/// Runs the command once per item, which is a list of texts. A result is a `TaskRecord`; in a fold it is the
/// numbers that the command printed, and the record is the note. The job's definition is none, or the
/// list of names from `stored_header`.
std::shared_ptr<Workload> command_workload(CommandSpec spec);

// Across hosts, the fork server is a fresh copy of the `fanfold` command, and learns what to run from the
// setup.
ExecutedForkServer command_fork_server();
/// `command` and `columns` are what made the spec's template, which each host makes anew for its own shell.
/// With `sends_files`, a host may lack the program until they come.
Value command_setup(const CommandSpec& spec, const std::string& command, std::span<const std::string> columns,
                    bool sends_files);
/// Whether this process is such a fork server, given the words after its name.
bool is_command_fork_server(std::span<const std::string> arguments);
/// Returns the exit status.
int keep_command_runners();

}  // namespace fanfold::detail

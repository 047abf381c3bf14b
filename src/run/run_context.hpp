#pragma once

#include "pool/coordinator.hpp"
#include "run/input_record.hpp"
#include "run/key_index.hpp"
#include "run/run.hpp"
#include "staging/task_folders.hpp"

namespace fanfold::detail {

class SpotCheck;

/// How often `RunObserver::on_progress` is called.
inline constexpr Duration progress_period = 100ms;

/// What the thread that feeds a run shares with the one that collects it.
struct RunContext {
  Coordinator& pool;
  const RunSpec& spec;
  RunObserver& observer;
  std::shared_ptr<Inbox> inbox;
  StagingSpec staging_spec;
  KeyIndex& key_index;
  /// Opened paused. The collector resumes it.
  JobId job = 0;
  std::uint64_t seed = 0;
  /// Both null for a run with no journal.
  Journal* journal = nullptr;
  InputRecord* input = nullptr;
  /// From the journal, with their places for indices.
  std::map<TaskLeaf, Failure> kept_failures;
  /// The places of those and of the finished tasks, sorted.
  std::vector<Range> settled;
  /// Null without `task_dirs`.
  TaskFolders* folders = nullptr;
  /// Null unless the run has a fold and a journal.
  SpotCheck* spot_check = nullptr;
  /// Null unless it has either.
  FileWatch* watch = nullptr;
};

}  // namespace fanfold::detail

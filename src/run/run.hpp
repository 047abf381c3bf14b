#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "fanfold/options.hpp"
#include "fold/spec.hpp"
#include "journal/identity.hpp"
#include "journal/preview.hpp"
#include "pool/item_block.hpp"
#include "pool/results.hpp"
#include "run/file_watch.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

class Coordinator;
struct JobPolicy;

/// When failures end a run early.
struct HaltRule {
  /// No task starts after this many have failed.
  std::optional<Index> after_failures;
  /// Whether the running ones are then killed.
  bool kill_running = false;
  /// Whether to stop if the first 100 tasks all fail.
  bool if_hopeless = false;

  static HaltRule of(OnError on_error) {
    return {on_error == OnError::halt ? std::optional<Index>(1) : std::nullopt, false,
            on_error == OnError::raise};
  }
};

struct RunSpec {
  /// For `Workload::load`.
  Value program;
  /// For `fanfold status`.
  std::string title;
  FoldSpec fold;
  /// Whether each item has a key, whose tasks are folded apart. It needs a fold.
  bool has_keys = false;
  /// For plots.
  std::string key_name;
  /// How many times the whole input is gone through.
  std::int64_t repeat = 1;
  /// A number, or a value shaped like the result.
  std::optional<Value> until_stderr;
  std::int64_t min_tasks = 100;
  std::int64_t tries = 1;
  std::optional<double> timeout_seconds;
  /// The least time between the starts of two tasks.
  Duration delay{};
  HaltRule halt;
  /// Empty for a run with no journal.
  std::string run_dir;
  /// Whether the failures in the journal stand, as when a batch job goes on where another was cut off.
  bool keeps_failures = false;
  /// Whether a resume runs one finished task again, to see that it still gives the same result.
  bool spot_check = true;
  std::vector<std::string> files;
  /// Besides `files`, those whose change stops a run with a fold or a journal.
  std::vector<WatchedFile> watched;
  /// What the front end will write, and so is not sent with a folder.
  std::vector<std::string> outputs;
  /// Empty unless each task has a folder.
  std::string task_dirs;
  /// `execute` adds the fold to the fingerprint fields. The seed counts without a journal too.
  RunIdentity identity;
};

/// Hears of a run as it goes. An exception from any call ends the run: it is saved, and `execute` rethrows.
class RunObserver {
 public:
  virtual ~RunObserver() = default;

  // On a thread of the run's own, one call at a time, in the order that tasks end. Tasks wait if these lag.
  /// Only for a run with no fold. `resumed` results come from the journal.
  virtual void on_results(const Results& /*results*/, bool /*resumed*/) {}
  /// After a task's last try. `detail` is `TaskFailure::detail`, or none. A task whose result had another
  /// shape comes here after its note.
  virtual void on_failure(const Failure& /*failure*/, const Value& /*detail*/) {}
  /// May replace `annotation`, a text that the journal keeps for the front end.
  virtual void on_side_result(Index /*index*/, const Value& /*side_result*/, std::string& /*annotation*/) {}

  // On the thread that called `execute`.
  /// About ten times a second. Return false to interrupt the run.
  virtual bool on_progress(const Progress& /*progress*/) { return true; }
  virtual void on_warning(const std::string& /*message*/) {}
};

struct RunReport {
  /// As `FoldSpec` describes it. With keys it is a list of those, by number, or none if the run was cut
  /// short.
  Value value;
  Index done = 0;
  /// How many tasks each key's value holds.
  std::vector<Index> counts;
  /// By index.
  std::vector<Failure> failures;
  StopReason stop_reason = StopReason::complete;
  std::uint64_t seed = 0;
  std::string annotation;
  /// The last state, for a bar to end on.
  Progress progress;
  History history;
};

JobPolicy policy_of(const RunSpec& spec);

/// Throws `InvalidInput` for options that cannot be met. `execute` calls it too.
void check_run(const RunSpec& spec);

/// Throws `InvalidInput` for a file that cannot be sent.
SentFiles find_inputs(const RunSpec& spec);
/// Of files that have been measured.
std::vector<FingerprintField> fingerprint_of(const SentFiles& inputs);

/// Runs every item on the pool and folds the results. Failed tasks are reported, not thrown.
RunReport execute(Coordinator& pool, const RunSpec& spec, ItemSource& items, RunObserver& observer);

/// "3 of 100 tasks failed; the first is task 7: ...".
std::string summarise_failures(const Failure& first, Index failed, Index done);

}  // namespace fanfold::detail

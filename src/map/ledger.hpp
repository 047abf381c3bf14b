#pragma once

#include <map>
#include <optional>

#include "fold/error_target.hpp"
#include "fold/tree.hpp"
#include "journal/journal.hpp"
#include "map/run.hpp"

namespace fanfold::detail {

/// The account of a run: what is folded, what has failed, whether the target is met, and what the journal
/// still lacks. It does no I/O.
class Ledger {
 public:
  explicit Ledger(const RunSpec& spec);

  void add(const Results& results, bool resumed);
  void add(FoldNode node, bool resumed);
  void add(const Failure& failure);
  void add_merged(FoldNode node);

  std::vector<FoldTree::Merge> take_merges() { return std::exchange(merges_, {}); }
  /// The tasks that have failed for their shape since the last call.
  std::vector<Failure> take_rejected() { return std::exchange(rejected_, {}); }
  JournalUpdate take_unsaved();
  /// Roughly, of results that only the journal is waiting for.
  std::size_t unsaved_bytes() const { return unsaved_bytes_; }

  Index done() const { return tree_ ? tree_->done() : collected_; }
  const std::map<Index, Failure>& failures() const { return failures_; }
  bool target_reached() const { return stop_count_.has_value(); }
  /// The tasks from this one on are left out.
  Index stop_count() const { return stop_count_.value_or(most_tasks); }
  /// Whether the first 100 tasks have all failed.
  bool is_hopeless() const;
  /// About how many tasks the target will take.
  std::optional<Index> expected_count() const { return expected_count_; }
  std::optional<Estimate> estimate() const;

  /// Takes no more tasks. The value follows the last merge.
  void close();
  bool is_merging() const { return tree_ && tree_->is_merging(); }
  Value take_value() { return tree_ ? tree_->take_value() : Value(); }
  /// What a user should know of the target, after `close` and before `take_value`.
  std::optional<std::string> target_warning(bool ran_out) const;

 private:
  void record(const Failure& failure);
  void follow_tree();
  void judge();

  FoldKind kind_;
  bool journaled_;
  Index least_results_;
  std::optional<FoldTree> tree_;
  std::optional<ErrorTarget> target_;

  Index collected_ = 0;
  std::map<Index, Failure> failures_;
  Index early_failures_ = 0;
  std::optional<Index> stop_count_;
  std::optional<Index> expected_count_;
  bool closed_ = false;

  std::vector<FoldTree::Merge> merges_;
  std::vector<Failure> rejected_;
  JournalUpdate unsaved_;
  std::size_t unsaved_bytes_ = 0;
};

Checkpoints checkpoints_of(const RunSpec& spec);

}  // namespace fanfold::detail

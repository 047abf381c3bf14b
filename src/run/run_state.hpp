#pragma once

#include <deque>
#include <map>
#include <optional>

#include "fold/error_target.hpp"
#include "fold/tree.hpp"
#include "journal/journal.hpp"
#include "run/key_index.hpp"
#include "run/run.hpp"

namespace fanfold::detail {

/// The account of a run: what is folded, what has failed, whether the target is met, and what the journal
/// still lacks. It does no I/O. Its ranges are of places, which without keys are the tasks' indices.
class RunState {
 public:
  /// A run with keys has a roll, which hears of each key that has met its target.
  RunState(const RunSpec& spec, KeyIndex& key_index);

  void add(const Results& results, bool resumed);
  void add(FoldNode node, bool resumed);
  void add(const Failure& failure, TaskLeaf leaf);
  void add_merged(FoldNode node);

  std::vector<FoldTree::Merge> take_merges() { return std::exchange(merges_, {}); }
  /// The tasks that have failed for their shape since the last call.
  std::vector<Failure> take_rejected();
  JournalUpdate take_unsaved();
  /// Roughly, of results that only the journal is waiting for.
  std::size_t unsaved_bytes() const { return unsaved_bytes_; }

  Index done() const { return done_; }
  /// By place.
  const std::map<TaskLeaf, Failure>& failures() const { return failures_; }
  /// With keys, that is known only after `close`.
  bool target_reached() const;
  /// Whether every tree that has results has met the target.
  bool has_met_all_targets() const { return targets_met_ > 0 && targets_met_ == keys_.size(); }
  /// Whether it comes after its tree's target was met, or after 100 failures at the start of a key's.
  bool is_left_out(TaskLeaf leaf) const;
  /// Whether the first 100 tasks have all failed.
  bool is_hopeless() const;
  /// About how many tasks the target will take.
  std::optional<Index> expected_count() const;
  std::optional<Estimate> estimate() const;
  /// What `take_value` would give, but for its last bits. None for a fold that only runners can do.
  Value preview() const;

  /// Takes no more tasks. The value follows the last merge.
  void close();
  bool is_merging() const { return merges_under_way_ > 0; }
  /// With keys, a list of their values.
  Value take_value();
  /// How many tasks are in each key's value.
  std::vector<Index> counts() const;
  /// What a user should know of the target, after `close` and before `take_value`.
  std::optional<std::string> target_warning(bool ran_out) const;

 private:
  struct KeyState {
    FoldTree tree;
    std::optional<Index> stop_count;
    /// Zero until it can be guessed.
    Index expected_count = 0;
    std::uint8_t early_failures = 0;
    bool is_unsaved = false;
    bool has_shape = false;
  };

  template <class Change>
  void change_tree(Index tree_number, Change change);
  KeyState& key_state(Index tree_number);
  void record(const Failure& failure, TaskLeaf leaf);
  void take_orders(Index tree_number, KeyState& key);
  void test_target(Index tree_number, KeyState& key);
  void forecast(KeyState& key, Index count);
  /// A sweep's value lists the values of its keys. A plain run's value is that of its only key.
  Value value_of_run(List values) const;

  const RunSpec& spec_;
  Checkpoints checkpoints_;
  bool journaled_;
  std::optional<ErrorTarget> target_;
  KeyIndex& key_index_;
  /// From the first tree on.
  std::deque<KeyState> keys_;

  Index done_ = 0;
  std::map<TaskLeaf, Failure> failures_;
  Index early_failures_ = 0;
  Index targets_met_ = 0;
  Index keys_with_forecast_ = 0;
  Index expected_count_ = 0;
  bool closed_ = false;

  std::vector<FoldTree::Merge> merges_;
  std::size_t merges_under_way_ = 0;
  std::vector<FoldTree::Rejection> rejections_;
  std::vector<Index> newly_shaped_;
  std::vector<Index> unsaved_trees_;
  JournalUpdate unsaved_;
  std::size_t unsaved_bytes_ = 0;
};

Checkpoints checkpoints_of(const RunSpec& spec);

}  // namespace fanfold::detail

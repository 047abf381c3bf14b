// Translates between the three numbers that a task has. The feeder and the collector share one `KeyIndex`.
//
//   Index      The task's index in the run. Users see it, and it determines the task's seed.
//   TaskLeaf   The task's key, and its position among that key's tasks. Fold trees and the journal use it.
//   PoolIndex  The number under which the pool runs the task.
//
// A sweep skips the remaining tasks of a key that has met its target. It numbers the tasks that it does
// submit consecutively, so that the pool's batches stay large however many tasks are skipped.
//
// A plain run is a sweep with one unnamed key, whose tree is number 0. The three numbers of its tasks are
// equal, so nothing is stored for each task, translation takes no lock, and a range of tasks stays a range.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "journal/leaf.hpp"

namespace fanfold::detail {

enum class PoolIndex : Index {};

class KeyIndex {
 public:
  struct Entry {
    Index task = 0;
    TaskLeaf leaf{};
  };

  explicit KeyIndex(bool is_sweep) : is_sweep_(is_sweep) {}
  bool is_sweep() const { return is_sweep_; }
  Index first_tree() const { return is_sweep_ ? 1 : 0; }

  // For the feeder of a sweep.
  /// Keys are numbered in the order in which they first appear in the input.
  void add_key(std::string name);
  /// Gives the next item of the input the next leaf in its key's tree. `key` counts from 0.
  TaskLeaf add_item(Index key, Index task);
  /// Ends the input. In a run that repeats it, task `i + items` has the same item as task `i`.
  void set_period(Index items);
  /// How many items of the input have the key of this tree.
  Index item_count(Index tree);
  bool has_stopped(Index tree);
  /// Gives the tasks the next pool indices. Each task is pending from now until `settle`.
  Range submit(std::vector<Entry> entries);
  /// Promises that no more tasks will be submitted.
  void close();

  // For the collector.
  /// The tree of the latest key in the input, or 0 if no key has been added.
  Index last_tree();
  /// The name of a sweep's key, as a message shows it.
  std::string name_of(Index tree);
  /// The names of all keys, or nothing in a plain run.
  std::optional<std::vector<std::string>> names();
  /// Looks up a pending task.
  Entry at(PoolIndex index);
  /// Looks up a pending task for the last time, because it has its outcome or was withdrawn.
  Entry settle(PoolIndex index);
  /// The position in the input of a task's item.
  Index item_of(Index task);
  /// In a sweep, after `forget_tasks` for the leaf's tree, this works only for the task that was settled
  /// last.
  Index task_at(TaskLeaf leaf);
  /// Frees the tree's map from leaves to tasks. The map serves to name earlier tasks whose results are
  /// rejected for their shape, which cannot happen once the tree's shape is fixed.
  void forget_tasks(Index tree);
  /// Records that no further task of this tree counts, so that the feeder skips those tasks.
  void stop(Index tree);

  struct Pending {
    /// The first `max_listed` pending tasks of stopped keys.
    std::vector<PoolIndex> unwanted;
    /// Whether a task that counts may be pending, or may yet be submitted.
    bool any_counts = false;
  };
  Pending pending(std::size_t max_listed);

 private:
  /// Leaves whose tasks are evenly spaced in the input: leaf `position + i` holds task `task + i * step`.
  struct Stride {
    std::uint32_t position = 0;
    std::uint32_t task = 0;
    std::uint32_t step = 0;
  };
  struct Key {
    std::string name;
    std::vector<Stride> strides;
    Index drawn = 0;
    bool has_stopped = false;
    bool is_forgotten = false;
  };
  /// The tasks of one call of `submit`.
  struct Batch {
    /// A settled task's leaf is set to 0, which no task of a sweep has.
    std::vector<Entry> entries;
    std::size_t unsettled = 0;
  };

  Key& key_of(Index tree);

  const bool is_sweep_;
  std::mutex mutex_;
  /// It may be longer than `last_tree_`: a resumed run reads trees from the journal before it draws their
  /// keys.
  std::deque<Key> keys_;
  Index last_tree_ = 0;
  Index period_ = 0;
  /// By the pool index of each batch's first task.
  std::map<Index, Batch> batches_;
  Index submitted_ = 0;
  Entry last_settled_;
  bool is_closed_ = false;
  /// Only the collector uses it, so it needs no lock.
  bool has_stopped_any_ = false;
};

}  // namespace fanfold::detail

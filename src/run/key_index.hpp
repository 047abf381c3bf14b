#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/range.hpp"

namespace fanfold::detail {

/// What the feeder and the collector of a run with keys share.
///
/// Keys are numbered as they first appear. A task has a *place* in its key's tree, and if it is given to the
/// pool, a *turn*. The pool knows only turns, which have no gaps, so that batches stay large when most tasks
/// are left out.
class KeyIndex {
 public:
  struct Entry {
    Index task = 0;
    Index place = 0;
  };

  // For the feeder.
  void add_key(std::string name);
  /// The place of the next item of the input.
  Index draw(Index key, Index task);
  /// Says that the items that have been drawn will come again and again.
  void set_period(Index items);
  /// How many items of the input are in this place's tree.
  Index items_beside(Index place);
  bool is_left_out(Index place);
  Range give_turns(std::vector<Entry> entries);
  /// No more turns follow.
  void close();

  // For the collector.
  Index key_count();
  /// For a message.
  std::string name_of(Index tree);
  std::vector<std::string> names();
  Entry at(Index turn);
  Entry settle(Index turn);
  /// The position in the input of a task's item.
  Index item_of(Index task);
  /// Only for a tree whose shape is open, and for the task that was settled last.
  Index task_at(Index place);
  /// The tree's shape is fixed, so a task that is in it will not be asked for.
  void forget_tasks(Index tree);
  /// No more of its tasks count.
  void stop(Index tree);
  bool has_stopped_any() const { return has_stopped_any_; }

  struct Unsettled {
    /// The first few.
    std::vector<Index> left_out;
    bool any_counts = false;
  };
  /// A task that has yet to get its turn may count too.
  Unsettled unsettled(std::size_t max_listed);

 private:
  /// Tasks that are evenly spaced in the input, from this position in their tree on.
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
  struct Turns {
    /// A settled one's place is 0.
    std::vector<Entry> entries;
    std::size_t unsettled = 0;
  };

  Key& key_of(Index tree);

  std::mutex mutex_;
  /// A resumed run hears of a tree before it has drawn the key.
  std::deque<Key> keys_;
  Index key_count_ = 0;
  Index period_ = 0;
  std::map<Index, Turns> turns_;
  Index next_turn_ = 0;
  Entry last_settled_;
  bool is_closed_ = false;
  /// The collector's own.
  bool has_stopped_any_ = false;
};

}  // namespace fanfold::detail

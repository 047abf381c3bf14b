#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fold/builtin.hpp"
#include "fold/checkpoints.hpp"

namespace fanfold::detail {

/// The state of the tasks in an aligned range: 2^k of them, starting at a multiple of 2^k.
struct FoldNode {
  Range range;
  Blob state;
};

/// The fixed binary tree over task indices. Nodes come in any order and only siblings merge, so the bits of
/// the root do not depend on that order. It does no I/O: what it needs done piles up in `orders`.
class FoldTree {
 public:
  /// No node spans a checkpoint until `pass_checkpoint`.
  FoldTree(const FoldSpec& spec, Checkpoints checkpoints, bool journaled);

  /// Two states for a user's merge, to be answered with `add_merged`.
  struct Merge {
    Range range;
    Blob left;
    Blob right;
  };
  /// The tasks in the range that had succeeded now fail, for having another shape than the first.
  struct Rejection {
    Range range;
    std::string message;
  };
  struct Orders {
    std::vector<Merge> merges;
    std::vector<Rejection> rejections;
  };

  enum class Saved : bool { no, yes };
  void add(FoldNode node, Saved saved = Saved::no);
  void add_merged(FoldNode node);
  void leave_out(Index failed);
  Orders take_orders() { return std::exchange(orders_, {}); }

  /// The next checkpoint, once every task before it is in.
  std::optional<Index> due_checkpoint();
  /// The state of the tasks before the due checkpoint. Empty if all of them failed.
  Bytes fold_to_checkpoint() const;
  void pass_checkpoint();

  /// What a journal lacks. None of these spans a failed task or a checkpoint, so that a later run can retry
  /// the one and judge the other anew.
  std::vector<FoldNode> take_unsaved();
  /// All that is in, merged in no fixed order. Only for a built-in fold.
  Bytes preview() const;

  /// Drops the tasks from `count` on, and leaves out the missing ones. The root follows the last merge.
  void close(Index count = max_tasks);
  bool is_merging() const { return merges_under_way_ > 0; }
  /// The folded value. The tree must be closed and not merging.
  Value take_value();

  /// How many tasks the nodes hold.
  Index done() const { return done_; }
  /// Whether a node can be rejected only as it is added.
  bool is_shape_settled() const { return custom_ || !first_shape_.empty(); }
  std::size_t node_count() const { return nodes_.size(); }

 private:
  struct Node {
    Index hi = 0;
    Blob state;
    Index done = 0;
    bool storable = false;
    bool saved = false;
    bool merging = false;
  };
  using Entry = std::pair<const Index, Node>;
  using Position = std::map<Index, Node>::iterator;

  void insert(Index lo, Node node);
  void fix_shape(Position first);
  void reject_if_misshapen(Position at);
  void climb(Position at);
  bool try_merge(Entry& left, Entry& right);
  static void join(Node& left, const Node& right, Blob state);
  void save_if_parent_cannot(Entry& left, Entry& right);

  bool custom_;
  BuiltinFold fold_;
  Checkpoints checkpoints_;
  bool journaled_;

  std::map<Index, Node> nodes_;
  /// Every task before this is in.
  Index settled_ = 0;
  Index last_passed_ = 0;
  Index done_ = 0;
  std::size_t merges_under_way_ = 0;
  /// The start of the first successful task's state, which holds its shape.
  Bytes first_shape_;
  std::vector<FoldNode> unsaved_;
  Orders orders_;
};

}  // namespace fanfold::detail

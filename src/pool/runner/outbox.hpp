#pragma once

#include <optional>
#include <vector>

#include "pool/protocol.hpp"

namespace fanfold::detail {

/// What a runner has finished and not yet sent, in the order of the tasks.
class Outbox {
 public:
  struct Subtree {
    Range range;
    Bytes state;
  };

  /// Leaves the outbox as it was if the result cannot be encoded.
  void add_result(Index index, const Value& result);
  /// Adds a subtree, merged with the siblings before it for as long as `try_merge(left, right)` succeeds.
  template <class TryMerge>
  void climb(Subtree subtree, const Checkpoints& checkpoints, TryMerge try_merge) {
    while (!subtrees_.empty()) {
      Subtree& left = subtrees_.back();
      if (!are_siblings(left.range, subtree.range) || checkpoints.split({left.range.lo, subtree.range.hi}) ||
          !try_merge(left.state, subtree.state.view())) {
        break;
      }
      subtree = {{left.range.lo, subtree.range.hi}, std::move(left.state)};
      subtrees_.pop_back();
    }
    subtrees_.push_back(std::move(subtree));
  }
  /// Removes the last subtree if it is the left sibling of this range.
  std::optional<Subtree> take_sibling_of(Range right);
  void add_record(const protocol::Record& record);

  bool empty() const { return result_range_.empty() && subtrees_.empty() && records_.body().empty(); }
  /// Whether holding on would only take memory.
  bool is_full() const;
  /// The content as a report.
  Packet take();

 private:
  void seal();

  PacketWriter records_;
  PacketWriter results_;
  Range result_range_;
  std::vector<Subtree> subtrees_;
};

}  // namespace fanfold::detail

#pragma once

#include <optional>
#include <vector>

#include "map/protocol.hpp"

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
  void add_subtree(Subtree subtree) { subtrees_.push_back(std::move(subtree)); }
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

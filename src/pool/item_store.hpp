#pragma once

#include <map>

#include "base/range.hpp"
#include "pool/item_block.hpp"

namespace fanfold::detail {

/// A job's encoded items, each kept until its task is settled, since it may have to run again.
class ItemStore {
 public:
  struct Added {
    Range range;
    /// Whether they join the ones before, so that one batch may hold both.
    bool joins;
  };
  /// Copies the items of `range` from a block that starts at task `first`. If the store has had some of these
  /// tasks before, as an agent's may, it takes only the start of the range.
  Added add(Range range, const ItemBlock& block, Index first);
  /// Appends the items of one batch.
  Packet finish_batch(PacketWriter& header, Range range) const;
  /// Appends any items, for `ItemBlock::read`.
  void write_blocks(PacketWriter& out, Range range) const;
  void settle(Range range);
  std::size_t bytes() const { return bytes_; }

 private:
  struct Segment {
    Bytes body;
    std::vector<std::size_t> ends;
    /// The last item's.
    std::vector<Blob> attachments;
    std::size_t unsettled = 0;

    std::size_t bytes() const;
  };

  bool append(Range range, const ItemBlock& block, Index first);

  std::map<Index, Segment> segments_;
  std::size_t bytes_ = 0;
};

}  // namespace fanfold::detail

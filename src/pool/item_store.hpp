// Keeps a job's encoded items. An item stays until its task is settled, since the task may have to run again.
#pragma once

#include <map>

#include "base/range.hpp"
#include "pool/item_block.hpp"

namespace fanfold::detail {

class ItemStore {
 public:
  struct Added {
    Range range;
    /// Whether these items are stored directly after the previous items, so that one batch may hold both.
    bool joins;
  };
  /// Copies the items of `range` from a block that starts at task `first`. An agent may get a task a second
  /// time. If the store still has part of `range`, it adds only a prefix, and the caller must add the rest.
  Added add(Range range, const ItemBlock& block, Index first);
  /// Appends the items of one batch to `header`, and returns the message. The items must be stored together.
  Packet finish_batch(PacketWriter& header, Range range) const;
  /// Appends the items of any range, in the form that `ItemBlock::read` reads.
  void write_blocks(PacketWriter& out, Range range) const;
  void settle(Range range);
  std::size_t bytes() const { return bytes_; }

 private:
  /// The items of consecutive tasks in one buffer, which is freed when all those tasks are settled.
  struct Segment {
    Bytes body;
    std::vector<std::size_t> ends;
    /// The attachments of the last item. No other item has any.
    std::vector<Blob> attachments;
    std::size_t unsettled = 0;

    std::size_t bytes() const;
  };

  bool append(Range range, const ItemBlock& block, Index first);

  std::map<Index, Segment> segments_;
  std::size_t bytes_ = 0;
};

}  // namespace fanfold::detail

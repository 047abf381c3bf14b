#include "map/item_store.hpp"

namespace fanfold::detail {
namespace {

std::size_t start_of(const std::vector<std::size_t>& ends, std::size_t item) {
  return item == 0 ? 0 : ends[item - 1];
}

}  // namespace

std::size_t ItemStore::Shelf::bytes() const {
  std::size_t total = body.size() + ends.size() * sizeof(std::size_t);
  for (const Blob& attachment : attachments) total += attachment.size();
  return total;
}

bool ItemStore::add(Range range, const ItemBlock& block, Index first) {
  const std::size_t from = range.lo - first;
  const std::size_t to = range.hi - first;
  const std::size_t start = start_of(block.ends_, from);
  const ByteView content = block.writer_.body().subspan(start, block.ends_[to - 1] - start);
  const auto last = shelves_.rbegin();
  const bool joins = last != shelves_.rend() && last->first + last->second.ends.size() == range.lo &&
                     last->second.attachments.empty() &&
                     last->second.body.size() + content.size() <= ItemBlock::most_bytes;

  Shelf& shelf = joins ? last->second : shelves_[range.lo];
  bytes_ -= shelf.bytes();
  for (std::size_t item = from; item < to; ++item)
    shelf.ends.push_back(block.ends_[item] - start + shelf.body.size());
  shelf.body.append(content);
  if (to == block.size()) shelf.attachments = block.writer_.attachments();
  shelf.unsettled += range.size();
  bytes_ += shelf.bytes();
  return joins;
}

Packet ItemStore::finish_batch(PacketWriter& header, Range range) const {
  const auto& [first, shelf] = *std::prev(shelves_.upper_bound(range.lo));
  const std::size_t start = start_of(shelf.ends, range.lo - first);
  header.put_raw(shelf.body.view().subspan(start, shelf.ends[range.hi - first - 1] - start));
  Packet packet = header.finish();
  if (range.hi - first == shelf.ends.size()) packet.attachments = shelf.attachments;
  return packet;
}

void ItemStore::settle(Range range) {
  const auto holder = std::prev(shelves_.upper_bound(range.lo));
  if ((holder->second.unsettled -= range.size()) > 0) return;
  bytes_ -= holder->second.bytes();
  shelves_.erase(holder);
}

}  // namespace fanfold::detail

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

ItemStore::Added ItemStore::add(Range range, const ItemBlock& block, Index first) {
  const auto after = shelves_.upper_bound(range.lo);
  if (after != shelves_.begin()) {
    auto& [lo, shelf] = *std::prev(after);
    if (const Index hi = std::min<Index>(lo + shelf.ends.size(), range.hi); range.lo < hi) {
      shelf.unsettled += hi - range.lo;
      return {{range.lo, hi}, false};
    }
  }
  if (after != shelves_.end()) range.hi = std::min(range.hi, after->first);
  return {range, shelve(range, block, first)};
}

bool ItemStore::shelve(Range range, const ItemBlock& block, Index first) {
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

void ItemStore::write_blocks(PacketWriter& out, Range range) const {
  while (!range.empty()) {
    const auto& [first, shelf] = *std::prev(shelves_.upper_bound(range.lo));
    const std::size_t from = range.lo - first;
    const std::size_t to = std::min<std::size_t>(range.hi - first, shelf.ends.size());
    out.put_size(to - from);
    for (std::size_t item = from; item < to; ++item)
      out.put_size(shelf.ends[item] - start_of(shelf.ends, item));
    const std::size_t start = start_of(shelf.ends, from);
    out.put_raw(shelf.body.view().subspan(start, shelf.ends[to - 1] - start));
    const std::size_t attachments = to == shelf.ends.size() ? shelf.attachments.size() : 0;
    out.put_size(attachments);
    for (std::size_t at = 0; at < attachments; ++at) out.put_blob(shelf.attachments[at]);
    range.lo = first + to;
  }
}

void ItemStore::settle(Range range) {
  while (!range.empty()) {
    const auto holder = std::prev(shelves_.upper_bound(range.lo));
    const Index hi = std::min<Index>(range.hi, holder->first + holder->second.ends.size());
    holder->second.unsettled -= hi - std::exchange(range.lo, hi);
    if (holder->second.unsettled > 0) continue;
    bytes_ -= holder->second.bytes();
    shelves_.erase(holder);
  }
}

}  // namespace fanfold::detail

#include "pool/item_store.hpp"

namespace fanfold::detail {
namespace {

std::size_t start_of(const std::vector<std::size_t>& ends, std::size_t item) {
  return item == 0 ? 0 : ends[item - 1];
}

}  // namespace

std::size_t ItemStore::CellStore::bytes() const {
  std::size_t total = body.size() + ends.size() * sizeof(std::size_t);
  for (const Blob& attachment : attachments) total += attachment.size();
  return total;
}

ItemStore::Added ItemStore::add(Range range, const ItemBlock& block, Index first) {
  const auto after = cell_stores_.upper_bound(range.lo);
  if (after != cell_stores_.begin()) {
    auto& [lo, cell_store] = *std::prev(after);
    if (const Index hi = std::min<Index>(lo + cell_store.ends.size(), range.hi); range.lo < hi) {
      cell_store.unsettled += hi - range.lo;
      return {{range.lo, hi}, false};
    }
  }
  if (after != cell_stores_.end()) range.hi = std::min(range.hi, after->first);
  return {range, shelve(range, block, first)};
}

bool ItemStore::shelve(Range range, const ItemBlock& block, Index first) {
  const std::size_t from = range.lo - first;
  const std::size_t to = range.hi - first;
  const std::size_t start = start_of(block.ends_, from);
  const ByteView content = block.writer_.body().subspan(start, block.ends_[to - 1] - start);
  const auto last = cell_stores_.rbegin();
  const bool joins = last != cell_stores_.rend() && last->first + last->second.ends.size() == range.lo &&
                     last->second.attachments.empty() &&
                     last->second.body.size() + content.size() <= ItemBlock::max_bytes;

  CellStore& cell_store = joins ? last->second : cell_stores_[range.lo];
  bytes_ -= cell_store.bytes();
  for (std::size_t item = from; item < to; ++item)
    cell_store.ends.push_back(block.ends_[item] - start + cell_store.body.size());
  cell_store.body.append(content);
  if (to == block.size()) cell_store.attachments = block.writer_.attachments();
  cell_store.unsettled += range.size();
  bytes_ += cell_store.bytes();
  return joins;
}

Packet ItemStore::finish_batch(PacketWriter& header, Range range) const {
  const auto& [first, cell_store] = *std::prev(cell_stores_.upper_bound(range.lo));
  const std::size_t start = start_of(cell_store.ends, range.lo - first);
  header.put_raw(cell_store.body.view().subspan(start, cell_store.ends[range.hi - first - 1] - start));
  Packet packet = header.finish();
  if (range.hi - first == cell_store.ends.size()) packet.attachments = cell_store.attachments;
  return packet;
}

void ItemStore::write_blocks(PacketWriter& out, Range range) const {
  while (!range.empty()) {
    const auto& [first, cell_store] = *std::prev(cell_stores_.upper_bound(range.lo));
    const std::size_t from = range.lo - first;
    const std::size_t to = std::min<std::size_t>(range.hi - first, cell_store.ends.size());
    out.put_size(to - from);
    for (std::size_t item = from; item < to; ++item)
      out.put_size(cell_store.ends[item] - start_of(cell_store.ends, item));
    const std::size_t start = start_of(cell_store.ends, from);
    out.put_raw(cell_store.body.view().subspan(start, cell_store.ends[to - 1] - start));
    const std::size_t attachments = to == cell_store.ends.size() ? cell_store.attachments.size() : 0;
    out.put_size(attachments);
    for (std::size_t at = 0; at < attachments; ++at) out.put_blob(cell_store.attachments[at]);
    range.lo = first + to;
  }
}

void ItemStore::settle(Range range) {
  while (!range.empty()) {
    const auto holder = std::prev(cell_stores_.upper_bound(range.lo));
    const Index hi = std::min<Index>(range.hi, holder->first + holder->second.ends.size());
    holder->second.unsettled -= hi - std::exchange(range.lo, hi);
    if (holder->second.unsettled > 0) continue;
    bytes_ -= holder->second.bytes();
    cell_stores_.erase(holder);
  }
}

}  // namespace fanfold::detail

#include "pool/item_store.hpp"

namespace fanfold::detail {
namespace {

std::size_t start_of(const std::vector<std::size_t>& ends, std::size_t item) {
  return item == 0 ? 0 : ends[item - 1];
}

}  // namespace

std::size_t ItemStore::Segment::bytes() const {
  std::size_t total = body.size() + ends.size() * sizeof(std::size_t);
  for (const Blob& attachment : attachments) total += attachment.size();
  return total;
}

ItemStore::Added ItemStore::add(Range range, const ItemBlock& block, Index first) {
  const auto after = segments_.upper_bound(range.lo);
  if (after != segments_.begin()) {
    auto& [lo, segment] = *std::prev(after);
    if (const Index hi = std::min<Index>(lo + segment.ends.size(), range.hi); range.lo < hi) {
      segment.unsettled += hi - range.lo;
      return {{range.lo, hi}, false};
    }
  }
  if (after != segments_.end()) range.hi = std::min(range.hi, after->first);
  return {range, append(range, block, first)};
}

bool ItemStore::append(Range range, const ItemBlock& block, Index first) {
  const std::size_t from = range.lo - first;
  const std::size_t to = range.hi - first;
  const std::size_t start = start_of(block.ends_, from);
  const ByteView content = block.writer_.body().subspan(start, block.ends_[to - 1] - start);
  const auto last = segments_.rbegin();
  const bool joins = last != segments_.rend() && last->first + last->second.ends.size() == range.lo &&
                     last->second.attachments.empty() &&
                     last->second.body.size() + content.size() <= ItemBlock::max_bytes;

  Segment& segment = joins ? last->second : segments_[range.lo];
  bytes_ -= segment.bytes();
  for (std::size_t item = from; item < to; ++item)
    segment.ends.push_back(block.ends_[item] - start + segment.body.size());
  segment.body.append(content);
  if (to == block.size()) segment.attachments = block.writer_.attachments();
  segment.unsettled += range.size();
  bytes_ += segment.bytes();
  return joins;
}

Packet ItemStore::finish_batch(PacketWriter& header, Range range) const {
  const auto& [first, segment] = *std::prev(segments_.upper_bound(range.lo));
  const std::size_t start = start_of(segment.ends, range.lo - first);
  header.put_raw(segment.body.view().subspan(start, segment.ends[range.hi - first - 1] - start));
  Packet packet = header.finish();
  if (range.hi - first == segment.ends.size()) packet.attachments = segment.attachments;
  return packet;
}

void ItemStore::write_blocks(PacketWriter& out, Range range) const {
  while (!range.empty()) {
    const auto& [first, segment] = *std::prev(segments_.upper_bound(range.lo));
    const std::size_t from = range.lo - first;
    const std::size_t to = std::min<std::size_t>(range.hi - first, segment.ends.size());
    out.put_size(to - from);
    for (std::size_t item = from; item < to; ++item)
      out.put_size(segment.ends[item] - start_of(segment.ends, item));
    const std::size_t start = start_of(segment.ends, from);
    out.put_raw(segment.body.view().subspan(start, segment.ends[to - 1] - start));
    const std::size_t attachments = to == segment.ends.size() ? segment.attachments.size() : 0;
    out.put_size(attachments);
    for (std::size_t at = 0; at < attachments; ++at) out.put_blob(segment.attachments[at]);
    range.lo = first + to;
  }
}

void ItemStore::settle(Range range) {
  while (!range.empty()) {
    const auto holder = std::prev(segments_.upper_bound(range.lo));
    const Index hi = std::min<Index>(range.hi, holder->first + holder->second.ends.size());
    holder->second.unsettled -= hi - std::exchange(range.lo, hi);
    if (holder->second.unsettled > 0) continue;
    bytes_ -= holder->second.bytes();
    segments_.erase(holder);
  }
}

}  // namespace fanfold::detail

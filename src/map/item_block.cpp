#include "map/item_block.hpp"

#include "value/encoding.hpp"

namespace fanfold::detail {

void ItemBlock::add(const Value& item, std::optional<std::uint64_t> digest) {
  const std::size_t start = writer_.body().size();
  try {
    encode(writer_, item);
  } catch (...) {
    writer_.rewind(start);
    throw;
  }
  ends_.push_back(writer_.body().size());
  if (!wants_digests_) return;
  if (!digest) digest = canonical_hash(writer_.body().subspan(start), writer_.attachments());
  digests_.push_back(*digest);
}

void ItemBlock::read(PacketReader& in) {
  reset(in.size());
  std::size_t end = 0;
  while (ends_.size() < most_items_) ends_.push_back(end += in.size());
  writer_.put_raw(in.raw(end));
  for (std::uint64_t left = in.size(); left > 0; --left) writer_.attach(in.blob());
}

void ItemBlock::reset(std::size_t most_items, bool wants_digests) {
  writer_.rewind();
  ends_.clear();
  digests_.clear();
  most_items_ = most_items;
  wants_digests_ = wants_digests;
}

}  // namespace fanfold::detail

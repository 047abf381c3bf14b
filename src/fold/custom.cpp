#include "fold/custom.hpp"

#include "value/encoding.hpp"

namespace fanfold::detail {

// The count of parts, then each one's size and bytes: the body first, then the attachments.
Bytes custom_state(const Value& value) {
  const Packet packet = encode_borrowing(value);
  PacketWriter out;
  const auto put_part = [&out](const Blob& part) {
    out.put_size(part.size());
    out.put_raw(part.view());
  };
  out.put_size(packet.attachments.size());
  put_part(packet.body);
  for (const Blob& attachment : packet.attachments) put_part(attachment);
  return out.finish().body.release();
}

Value custom_value(const Blob& state) {
  PacketReader in(Packet{state, {}});
  std::uint64_t attachments = in.size();
  Packet packet{in.slice(in.size()), {}};
  for (; attachments > 0; --attachments) packet.attachments.push_back(in.slice(in.size()));
  return decode(std::move(packet));
}

}  // namespace fanfold::detail

// Stores a `Packet` as one contiguous run of bytes, as shared memory and the network need it.
#pragma once

#include "base/copy.hpp"
#include "base/packet.hpp"

namespace fanfold::detail {

/// The flat form has each part's size and then its content, the body first.
inline std::size_t flat_size(const Packet& packet) {
  return packet.size() + (1 + packet.attachments.size()) * sizeof(std::uint64_t);
}

inline constexpr std::size_t flat_body_offset = sizeof(std::uint64_t);

inline void write_flat(const Packet& packet, std::byte* out) {
  const auto write = [&out](const Blob& part) {
    const std::uint64_t size = part.size();
    std::memcpy(out, &size, sizeof size);
    part.read(0, {out + sizeof size, size});
    out += sizeof size + size;
  };
  write(packet.body);
  for (const Blob& attachment : packet.attachments) write(attachment);
}

/// Copies each part. If another process changes the bytes meanwhile, the packet is wrong, but nothing is read
/// out of bounds.
inline Packet read_flat(ByteView flat) {
  if (flat.size() < flat_body_offset) return {};
  const auto read = [&flat] {
    std::uint64_t size = 0;
    std::memcpy(&size, flat.data(), sizeof size);
    flat = flat.subspan(sizeof size);
    const ByteView part = flat.first(std::min(size, flat.size()));
    flat = flat.subspan(part.size());
    Bytes copy(part.size());
    copy_between_cores(copy.data(), part.data(), part.size());
    return Blob::own(std::move(copy));
  };
  Packet packet{read(), {}};
  while (flat.size() >= smallest_attachment) packet.attachments.push_back(read());
  return packet;
}

/// The parts share the memory of `flat`.
inline Packet share_flat(Blob flat) {
  PacketReader in({std::move(flat), {}});
  Packet packet{in.slice(in.get<std::uint64_t>()), {}};
  while (in.bytes_left() > 0) packet.attachments.push_back(in.slice(in.get<std::uint64_t>()));
  return packet;
}

}  // namespace fanfold::detail

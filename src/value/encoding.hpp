// The binary encoding and the hash of a `Value`. Journals store both, so neither may change.
#pragma once

#include "base/packet.hpp"
#include "fanfold/value.hpp"

namespace fanfold::detail {

/// Throws `InvalidInput` unless the array has as many elements as its shape says, in few enough dimensions.
void check_shape(const Array& array);

/// The one encoding of values, for messages and journals alike. Journals carry its version.
void encode(PacketWriter& out, const Value& value);
Packet encode(const Value& value);
/// Does not copy large borrowed blobs, so the packet must not be used after the value's memory is released.
Packet encode_borrowing(const Value& value);

/// What comes before the items in a list's encoding.
void encode_list_head(PacketWriter& out, const List& list);

/// Blobs in the value share the packet's memory.
Value decode(PacketReader& in);
Value decode(Packet packet);

/// Equal for values of equal content, wherever their blobs live.
std::uint64_t canonical_hash(const Value& value);
/// The same, of a value that is encoded already.
std::uint64_t canonical_hash(ByteView body, const std::vector<Blob>& attachments);

}  // namespace fanfold::detail

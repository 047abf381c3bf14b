#pragma once

#include "base/packet.hpp"
#include "fanfold/value.hpp"

namespace fanfold::detail {

/// The one encoding of values, for messages and journals alike. Journals carry its version.
void encode(PacketWriter& out, const Value& value);
Packet encode(const Value& value);

/// Blobs in the value share the packet's memory.
Value decode(PacketReader& in);
Value decode(Packet packet);

/// Equal for values of equal content, wherever their blobs live.
std::uint64_t canonical_hash(const Value& value);

}  // namespace fanfold::detail

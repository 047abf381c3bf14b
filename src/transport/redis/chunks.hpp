// Splits a packet into encrypted chunks that Redis can handle without keeping others waiting, and joins them.
#pragma once

#include "base/packet.hpp"
#include "transport/redis/session.hpp"

namespace fanfold::detail {

/// A chunk in Redis is this header and then a part of the flat packet, each encrypted separately. The
/// header's associated data names the chunk's destination, and the header holds the part's nonce and tag. So
/// a packet for many receivers is encrypted once, and a receiver can trust the sizes before it decrypts the
/// part straight into the packet's memory.
struct ChunkHeader {
  static constexpr std::size_t capacity = 1U << 20U;

  /// Throws `EngineLost` if the header fails authentication.
  static ChunkHeader read(const Session& session, std::string_view aad, std::string_view chunk);
  /// Decrypts the chunk's part to its position in `flat`, which has `total_size` bytes. Throws `EngineLost`
  /// if the part fails authentication.
  void decrypt_part(const Session& session, std::string_view chunk, Bytes& flat) const;

  std::uint32_t chunk_count() const { return static_cast<std::uint32_t>((total_size - 1) / capacity + 1); }
  std::size_t offset() const { return std::size_t{index} * capacity; }
  std::size_t part_size() const { return std::min(capacity, total_size - offset()); }

  /// For a frame, the chunk's sequence number between its sender and its receiver. For an entry, the version.
  std::uint64_t number = 0;
  std::uint64_t total_size = 0;
  MemberId from = 0;
  std::uint32_t index = 0;
  FrameCipher::NonceAndTag part_tag{};
  std::uint32_t padding = 0;
};

/// Encrypts a packet chunk by chunk, from where its blobs lie, so that the first chunks can be on their way
/// meanwhile. The packet must outlive the writer.
class ChunkWriter {
 public:
  ChunkWriter(const Session& session, const Packet& packet);

  std::uint32_t count() const { return header_.chunk_count(); }
  /// Once for each index, in any order.
  void encrypt(std::uint32_t index);
  /// Adds the chunk that was encrypted last to a command, as one argument.
  void add_to(Command& command, std::string_view aad, std::uint64_t number);

 private:
  const FrameCipher& cipher_;
  const Packet& packet_;
  ChunkHeader header_;
  Blob ciphertext_;
  std::byte* out_ = nullptr;
};

}  // namespace fanfold::detail

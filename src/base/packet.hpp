// The binary encoding of messages and stored values: a writer appends fields, and a reader takes them in the
// same order.
#pragma once

#include <bit>
#include <string>
#include <type_traits>
#include <vector>

#include "fanfold/bytes.hpp"

namespace fanfold::detail {

static_assert(std::endian::native == std::endian::little, "the stored formats are little-endian");

/// Encoded fields. Large blobs are attachments beside the body, so that passing a packet on does not copy
/// them.
struct Packet {
  Blob body;
  std::vector<Blob> attachments;

  std::size_t size() const;
};

/// Blobs of this size and above become attachments. The number is part of the stored format.
inline constexpr std::size_t smallest_attachment = 64U << 10U;

/// Turns a large borrowed blob into one that outlives its lender.
class BlobOwner {
 public:
  virtual ~BlobOwner() = default;
  virtual Blob keep(const Blob& borrowed) = 0;
};

/// An owner that leaves borrowed blobs borrowed. Use it for a packet that is destroyed before the memory that
/// it borrows.
BlobOwner& lend_blobs();

class PacketWriter {
 public:
  /// Without an owner, borrowed blobs are copied.
  explicit PacketWriter(BlobOwner* owner = nullptr) : owner_(owner) {}

  template <class T>
  requires std::is_trivially_copyable_v<T>
  void put(const T& field) { std::memcpy(body_.extend(sizeof field), &field, sizeof field); }
  void put_size(std::uint64_t size);
  void put_text(std::string_view content);
  void put_blob(const Blob& blob);
  /// Nests a packet, for `PacketReader::packet`.
  void put_packet(const Packet& packet);
  std::byte* extend(std::size_t count) { return body_.extend(count); }
  void put_raw(ByteView content) { body_.append(content); }
  /// Adds a blob that raw content refers to.
  void attach(Blob blob) { attachments_.push_back(std::move(blob)); }

  ByteView body() const { return body_.view(); }
  bool has_attachments() const { return !attachments_.empty(); }
  const std::vector<Blob>& attachments() const { return attachments_; }
  /// Drops what follows `size` bytes, and every attachment.
  void rewind(std::size_t size = 0) {
    body_.truncate(size);
    attachments_.clear();
  }
  Packet finish() { return {Blob::own(std::move(body_)), std::exchange(attachments_, {})}; }

 private:
  BlobOwner* owner_;
  Bytes body_;
  std::vector<Blob> attachments_;
};

/// Reads what a `PacketWriter` wrote, in the same order. Throws `Error` on a packet that ends too soon.
class PacketReader {
 public:
  explicit PacketReader(Packet packet) : packet_(std::move(packet)), rest_(packet_.body.view()) {}

  template <class T>
  requires std::is_trivially_copyable_v<T> T get() {
    if constexpr (std::is_same_v<T, bool>) return get<std::uint8_t>() != 0;
    T field;
    std::memcpy(&field, raw(sizeof field).data(), sizeof field);
    return field;
  }
  /// One of the enumerators from zero up to `last`. `what` names it in the error.
  template <class Enum>
  Enum choice(Enum last, std::string_view what) {
    const auto chosen = get<Enum>();
    if (chosen > last) throw_unknown(what, static_cast<std::uint64_t>(chosen));
    return chosen;
  }
  std::uint64_t size();
  /// Reads the number of items that follow. Each item takes at least a byte, so the count is checked against
  /// the bytes left, and is safe to allocate for. At least `owed` more bytes must follow the items.
  std::size_t count(std::size_t owed = 0);
  std::string string() { return std::string(chars_of(raw(size()))); }
  Blob blob();
  Packet packet();
  ByteView raw(std::size_t count) {
    if (count > rest_.size()) throw_cut_short();
    const ByteView field = rest_.first(count);
    rest_ = rest_.subspan(count);
    return field;
  }
  /// Like `raw`, but shares the packet's memory.
  Blob slice(std::size_t count);
  /// All that is unread, as a packet of its own.
  Packet rest();
  std::size_t bytes_left() const { return rest_.size(); }

 private:
  [[noreturn]] static void throw_cut_short();
  [[noreturn]] static void throw_unknown(std::string_view what, std::uint64_t number);
  Blob attachment();

  Packet packet_;
  ByteView rest_;
  std::size_t next_attachment_ = 0;
};

}  // namespace fanfold::detail

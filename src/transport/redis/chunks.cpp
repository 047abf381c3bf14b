#include "transport/redis/chunks.hpp"

#include "base/flat_packet.hpp"

namespace fanfold::detail {
namespace {

static_assert(std::has_unique_object_representations_v<ChunkHeader>, "all of its bytes are sent");
constexpr std::size_t encrypted_header_size = FrameCipher::overhead + sizeof(ChunkHeader);
// A part needs no associated data, because its tag is inside the authenticated header.
constexpr std::string_view aad_of_parts;

}  // namespace

ChunkHeader ChunkHeader::read(const Session& session, std::string_view aad, std::string_view chunk) {
  ChunkHeader header;
  session.decrypt_into(aad, chunk.substr(0, encrypted_header_size),
                       std::as_writable_bytes(std::span(&header, 1)));
  return header;
}

void ChunkHeader::decrypt_part(const Session& session, std::string_view chunk, Bytes& flat) const {
  const ByteView part = bytes_of(chunk.substr(encrypted_header_size));
  if (flat.size() != total_size || part.size() != part_size() ||
      !session.cipher->decrypt(aad_of_parts, part_tag, part, flat.data() + offset())) {
    session.throw_not_authentic();
  }
}

ChunkWriter::ChunkWriter(const Session& session, const Packet& packet)
    : cipher_(*session.cipher),
      packet_(packet),
      header_{.total_size = flat_size(packet), .from = session.me} {
  Bytes memory(header_.total_size);
  out_ = memory.data();
  ciphertext_ = Blob::own(std::move(memory));
}

// The layout is that of `write_flat`. Sizes, and blobs in files, are first put where their ciphertext goes.
void ChunkWriter::encrypt(std::uint32_t index) {
  header_.index = index;
  const std::size_t begin = header_.offset();
  const std::size_t end = begin + header_.part_size();
  std::vector<ByteView> parts;
  parts.reserve(4);
  std::size_t position = 0;
  // Takes what this chunk has of the next `size` bytes of the flat packet.
  const auto take = [&](std::size_t size, const auto& locate) {
    const std::size_t first = std::max(position, begin);
    const std::size_t last = std::min(position + size, end);
    if (first < last) parts.push_back(locate(first - position, std::span(out_ + first, last - first)));
    position += size;
  };
  const auto take_blob = [&](const Blob& blob) {
    const std::uint64_t size = blob.size();
    take(sizeof size, [&size](std::size_t skipped, std::span<std::byte> target) -> ByteView {
      copy_bytes(std::as_bytes(std::span(&size, 1)).subspan(skipped, target.size()), target.data());
      return target;
    });
    take(size, [&blob](std::size_t skipped, std::span<std::byte> target) -> ByteView {
      if (blob.descriptor() < 0) return blob.view().subspan(skipped, target.size());
      blob.read(skipped, target);
      return target;
    });
  };
  take_blob(packet_.body);
  for (const Blob& attachment : packet_.attachments) take_blob(attachment);
  header_.part_tag = cipher_.encrypt(aad_of_parts, parts, out_ + begin);
}

void ChunkWriter::add_to(Command& command, std::string_view aad, std::uint64_t number) {
  header_.number = number;
  command.add(cipher_.encrypted(aad, std::as_bytes(std::span(&header_, 1))),
              ciphertext_.slice(header_.offset(), header_.part_size()));
}

}  // namespace fanfold::detail

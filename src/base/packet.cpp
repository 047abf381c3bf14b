#include "base/packet.hpp"

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

std::size_t Packet::size() const {
  std::size_t total = body.size();
  for (const Blob& attachment : attachments) total += attachment.size();
  return total;
}

BlobOwner& lend_blobs() {
  static struct : BlobOwner {
    Blob keep(const Blob& borrowed) override { return borrowed; }
  } owner;
  return owner;
}

void PacketWriter::put_size(std::uint64_t size) {
  for (; size >= 0x80; size >>= 7U) put(static_cast<std::uint8_t>(size | 0x80U));
  put(static_cast<std::uint8_t>(size));
}

void PacketWriter::put_text(std::string_view content) {
  put_size(content.size());
  put_raw(bytes_of(content));
}

// The size alone tells a reader whether the bytes follow or are the next attachment.
void PacketWriter::put_blob(const Blob& blob) {
  put_size(blob.size());
  if (blob.size() < smallest_attachment) {
    blob.read(0, {body_.extend(blob.size()), blob.size()});
  } else if (!blob.borrowed()) {
    attachments_.push_back(blob);
  } else {
    attachments_.push_back(owner_ != nullptr ? owner_->keep(blob) : Blob::copy(blob.view()));
  }
}

void PacketWriter::put_packet(const Packet& packet) {
  put_blob(packet.body);
  put_size(packet.attachments.size());
  attachments_.insert(attachments_.end(), packet.attachments.begin(), packet.attachments.end());
}

std::uint64_t PacketReader::size() {
  std::uint64_t size = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    const auto part = get<std::uint8_t>();
    size |= std::uint64_t{part & 0x7FU} << shift;
    if (part < 0x80) return size;
  }
  throw Error("an encoded value holds a size of more than 64 bits");
}

std::size_t PacketReader::count(std::size_t owed) {
  const std::uint64_t things = size();
  if (things > rest_.size() || owed > rest_.size() - things) throw_cut_short();
  return things;
}

Blob PacketReader::blob() {
  const std::uint64_t count = size();
  if (count < smallest_attachment) return slice(count);
  Blob blob = attachment();
  if (blob.size() != count) throw_cut_short();
  return blob;
}

Packet PacketReader::packet() {
  Packet nested{blob(), {}};
  for (std::uint64_t left = size(); left > 0; --left) nested.attachments.push_back(attachment());
  return nested;
}

Packet PacketReader::rest() {
  Packet rest{slice(rest_.size()), {}};
  while (next_attachment_ < packet_.attachments.size()) rest.attachments.push_back(attachment());
  return rest;
}

void PacketReader::throw_cut_short() { throw Error("an encoded value ends too soon"); }

void PacketReader::throw_unknown(std::string_view what, std::uint64_t number) {
  throw Error(fmt::format("a message holds the unknown {} {}", what, number));
}

Blob PacketReader::slice(std::size_t count) {
  const std::size_t offset = packet_.body.size() - rest_.size();
  raw(count);
  return packet_.body.slice(offset, count);
}

Blob PacketReader::attachment() {
  if (next_attachment_ == packet_.attachments.size()) throw_cut_short();
  return std::exchange(packet_.attachments[next_attachment_++], {});
}

}  // namespace fanfold::detail

#include "transport/shm/arena.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "base/copy.hpp"

namespace fanfold::detail {

void Arena::commit(Extent extent) { reserve_pages(descriptor(), extent.offset, extent.size); }

Extent Arena::allocate(std::uint64_t size) {
  const Extent extent = reserve(size);
  commit(extent);
  return extent;
}

void Arena::release(Extent extent) noexcept {
  if (extent.size == 0) return;
  ::fallocate(descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(extent.offset),
              static_cast<off_t>(rounded(extent.size)));
}

std::uint64_t Arena::store(ByteView content) {
  const std::uint64_t size = content.size();
  const Extent extent = allocate(sizeof size + size);
  const Mapping memory = map(extent);
  memory.as<std::uint64_t>() = size;
  copy_bytes(content, memory.data() + sizeof size);
  return extent.offset;
}

bool Arena::read(std::uint64_t offset, std::span<std::byte> into) const noexcept {
  return ::pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset)) >= 0;
}

std::uint64_t Arena::stored_size(std::uint64_t offset) const noexcept {
  std::uint64_t size = 0;
  return read(offset, std::as_writable_bytes(std::span(&size, 1))) ? size : 0;
}

Bytes Arena::load(std::uint64_t offset) const {
  Bytes content(stored_size(offset));
  if (!read(offset + sizeof(std::uint64_t), {content.data(), content.size()}))
    throw_errno("read shared memory");
  return content;
}

void Arena::discard(std::uint64_t offset) noexcept {
  release({offset, sizeof(std::uint64_t) + stored_size(offset)});
}

}  // namespace fanfold::detail

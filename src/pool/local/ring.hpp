#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace fanfold::detail {

/// Bytes from one process to one other. Each counter has one writer and moves only after the bytes have, so
/// a process that dies in mid-copy holds nothing that the other needs.
struct Ring {
  /// Small enough that a stream through it stays in the processor's cache.
  static constexpr std::size_t capacity = 256U << 10U;

  alignas(128) std::atomic<std::uint64_t> written;
  alignas(128) std::atomic<std::uint64_t> read;
  alignas(128) std::array<std::byte, capacity> bytes;

  /// The stretch from `position` up to `limit` or the wrap, cut so that both ends can copy at once.
  std::span<std::byte> stretch(std::uint64_t position, std::uint64_t limit) {
    const std::size_t offset = position % capacity;
    return {bytes.data() + offset, std::min({limit - position, capacity - offset, capacity / 4})};
  }
};

}  // namespace fanfold::detail

// The allocator for a job's shared memory.
#pragma once

#include <atomic>

#include "os/shared_memory.hpp"

namespace fanfold::detail {

/// A stretch of an arena. It starts at a multiple of `Arena::grain`.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  bool operator==(const Extent&) const = default;
};

/// The one sparse, unnamed file that holds all of a job's shared memory.
///
/// Offsets are handed out once and never reused, and freeing punches a hole in the file. So allocation is one
/// atomic add, and a slow or fenced member that touches freed memory finds zeros, never another member's
/// data.
class Arena {
 public:
  /// A multiple of every processor's page size.
  static constexpr std::uint64_t grain = 64U << 10U;

  /// The first `fixed` bytes belong to the caller, who keeps the shared counter for `count_in` there.
  Arena(Fd file, std::uint64_t fixed) : file_(std::move(file)), fixed_(rounded(fixed)) {}
  void count_in(std::atomic<std::uint64_t>& used) { used_ = &used; }

  int descriptor() const { return file_.get(); }

  /// Reserves offsets only. The memory must not be touched until a `commit` has extended the file that far.
  Extent reserve(std::uint64_t size) { return {fixed_ + used_->fetch_add(rounded(size)), size}; }
  /// Backs the extent with memory, so that a shortage is an exception here instead of a SIGBUS later.
  void commit(Extent extent);
  Extent allocate(std::uint64_t size);
  void release(Extent extent) noexcept;

  Mapping map(Extent extent) const { return Mapping::shared(descriptor(), extent.size, extent.offset); }

  /// Unlike a mapping, it reads a hole without filling it. False if the system refuses.
  bool read(std::uint64_t offset, std::span<std::byte> into) const noexcept;

  /// Stores bytes that never change, and returns their offset.
  std::uint64_t store(ByteView content);
  /// The bytes may be cut short or zeroed if another member discards them meanwhile.
  Bytes load(std::uint64_t offset) const;
  void discard(std::uint64_t offset) noexcept;

  static constexpr std::uint64_t rounded(std::uint64_t size) { return (size + grain - 1) / grain * grain; }

  static constexpr std::uint64_t packed_unit = 4096;
  static constexpr unsigned packed_size_bits = 26;
  /// Packs an extent into one word, so that it can be read atomically. An offset that was read with another
  /// extent's size would cover other members' memory.
  static constexpr std::uint64_t packed(Extent extent) {
    return extent.offset / grain << packed_size_bits | (extent.size + packed_unit - 1) / packed_unit;
  }
  static constexpr Extent unpacked(std::uint64_t word) {
    return {(word >> packed_size_bits) * grain, word % (1U << packed_size_bits) * packed_unit};
  }

 private:
  std::uint64_t stored_size(std::uint64_t offset) const noexcept;

  Fd file_;
  std::uint64_t fixed_;
  std::atomic<std::uint64_t>* used_ = nullptr;
};

}  // namespace fanfold::detail

#pragma once

#include "base/copy.hpp"
#include "base/fd.hpp"

namespace fanfold::detail {

/// An unnamed file in memory, which goes with its last user. Its pages are reserved, so that a shortage is
/// an error here and never a SIGBUS later.
Fd memory_file(std::size_t size);

/// Reserves more pages of such a file, which grows to hold them.
void reserve_pages(int file, std::size_t offset, std::size_t size);

/// A copy that other processes can map without copying it again.
Blob copy_to_memory_file(ByteView content);

/// Owns a writable mapping.
class Mapping {
 public:
  Mapping() = default;
  /// Writes reach every process that maps the file, or without a file, every fork.
  static Mapping shared(int descriptor, std::size_t size, std::size_t offset = 0);
  /// A file's blob, with its pages copied only when they are written.
  static Mapping private_copy(const Blob& blob);

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(start_, other.start_);
    std::swap(size_, other.size_);
    std::swap(skipped_, other.skipped_);
    return *this;
  }
  ~Mapping();

  std::byte* data() const { return start_ + skipped_; }
  /// For a type whose bytes may all be zero.
  template <class T>
  T& as() const {
    return *reinterpret_cast<T*>(data());
  }

 private:
  Mapping(int descriptor, std::size_t offset, std::size_t size, int flags);

  std::byte* start_ = nullptr;
  std::size_t size_ = 0;
  std::size_t skipped_ = 0;
};

}  // namespace fanfold::detail

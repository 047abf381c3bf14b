// `Blob`, the immutable bytes in which arrays and opaque values are held.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace fanfold {

using ByteView = std::span<const std::byte>;

namespace detail {

inline ByteView bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view chars_of(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// A growable buffer that does not zero its memory, and recycles large allocations.
class Bytes {
 public:
  Bytes() = default;
  explicit Bytes(std::size_t size) { extend(size); }
  explicit Bytes(ByteView content) { append(content); }
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  Bytes(Bytes&& other) noexcept { swap(other); }
  Bytes& operator=(Bytes&& other) noexcept {
    Bytes(std::move(other)).swap(*this);
    return *this;
  }
  ~Bytes() {
    if (data_ != nullptr) release();
  }

  std::byte* data() { return data_; }
  const std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  ByteView view() const { return {data_, size_}; }

  /// Grows by `count` uninitialised bytes and returns their address.
  std::byte* extend(std::size_t count) {
    if (count > capacity_ - size_) grow(size_ + count);
    return data_ + std::exchange(size_, size_ + count);
  }
  void append(ByteView more) {
    if (!more.empty()) std::memcpy(extend(more.size()), more.data(), more.size());
  }
  void truncate(std::size_t size) { size_ = size; }

 private:
  void swap(Bytes& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }
  void grow(std::size_t least);
  void release() noexcept;

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

struct BlobStorage;

}  // namespace detail

/// Immutable bytes that are cheap to copy. They are in owned memory, in a file, or in memory borrowed from
/// the caller.
class Blob {
 public:
  Blob() = default;
  static Blob copy(ByteView content) { return own(detail::Bytes(content)); }
  static Blob own(detail::Bytes content);
  /// The caller must keep `content` unchanged while the blob is in use. The blob holds `pin` for that long.
  static Blob borrow(ByteView content, std::shared_ptr<const void> pin = {});
  /// Takes over the descriptor of a file that no longer changes.
  static Blob file(int descriptor, std::size_t size);

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  bool borrowed() const;
  /// For a blob in a file, the first call maps the file. Use `read` to copy a part without mapping it.
  ByteView view() const;
  void read(std::size_t offset, std::span<std::byte> into) const;
  Blob slice(std::size_t offset, std::size_t size) const;
  /// A mutable buffer with this content, made without a copy if nobody shares it.
  detail::Bytes release() &&;

  /// The file that holds the bytes, or -1, and where in it they start.
  int descriptor() const;
  std::size_t file_offset() const { return offset_; }

  /// Refers to a whole blob without keeping it alive.
  class Weak {
   public:
    Weak() = default;
    explicit Weak(const Blob& blob) : storage_(blob.storage_) {}
    /// Empty once the blob is gone.
    Blob lock() const;

   private:
    std::weak_ptr<detail::BlobStorage> storage_;
  };

 private:
  explicit Blob(std::shared_ptr<detail::BlobStorage> storage);

  std::shared_ptr<detail::BlobStorage> storage_;
  std::size_t offset_ = 0;
  std::size_t size_ = 0;
};

}  // namespace fanfold

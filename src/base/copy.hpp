// Variants of `memcpy` for memory that several cores share.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace fanfold::detail {

inline constexpr std::size_t huge_page = 2U << 20U;

inline constexpr std::size_t cache_line = 64;

/// Starts to take a cache line back from other cores, so that a later store need not wait for it.
[[gnu::always_inline]] inline void prepare_to_write(const void* line) {
#if defined(__x86_64__)
  // Compilers use it only for certain -march values.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const std::byte*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}

/// Returns the end of the copy. In GCC 12, `std::ranges::copy` would move one byte at a time.
inline std::byte* copy_bytes(std::span<const std::byte> from, std::byte* to) {
  return std::copy(from.begin(), from.end(), to);
}

/// `memcpy` into or out of memory that another core has just used. The C library's string instructions were
/// measured up to ten times slower there than plain vector moves.
void copy_between_cores(std::byte* to, const std::byte* from, std::size_t size);

/// `memcpy` for a target too large to stay in cache. Its old content is not fetched first, which saves a
/// third of the traffic to memory. Other threads may see the bytes only after `finish_copies_past_cache`.
void copy_past_cache(std::byte* to, const std::byte* from, std::size_t size);
void finish_copies_past_cache();

/// Repeatedly fills buffers that another core reads. If that core shares no cache with this one, taking the
/// cache lines back from it is several times slower than writing past the cache. Threads migrate between
/// cores, so the filler times its copies to choose between the two ways.
class BufferFiller {
 public:
  void fill(std::byte* to, const std::byte* from, std::size_t size);

 private:
  unsigned fills_past_cache_ = 0;
};

}  // namespace fanfold::detail

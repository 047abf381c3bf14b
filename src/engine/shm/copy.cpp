#include "engine/shm/copy.hpp"

#include <cstring>

#include "base/vectorised.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t line = 64;
constexpr std::size_t ahead = 1024;

[[gnu::always_inline]] inline void prefetch_to_write(const std::byte* place) {
#if defined(__x86_64__)
  asm volatile("prefetchw %0" : : "m"(*place));  // compilers use it only for certain -march values
#else
  __builtin_prefetch(place, 1);
#endif
}

}  // namespace

FANFOLD_VECTORISED void copy_between_cores(std::byte* to, const std::byte* from, std::size_t size) {
  using Vector [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = char;
  if (size == 0 || to == from) return;
  std::size_t at = 0;
  for (; at + ahead + line <= size; at += line) {
    __builtin_prefetch(from + at + ahead);
    prefetch_to_write(to + at + ahead);
    reinterpret_cast<Vector*>(to + at)[0] = reinterpret_cast<const Vector*>(from + at)[0];
    reinterpret_cast<Vector*>(to + at)[1] = reinterpret_cast<const Vector*>(from + at)[1];
  }
  std::memcpy(to + at, from + at, size - at);
}

}  // namespace fanfold::detail

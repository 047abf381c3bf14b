#include "base/hash.hpp"

#include <sys/random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/files.hpp"

namespace fanfold::detail {

std::uint64_t hash_bytes(ByteView content, std::uint64_t seed) {
  return XXH3_64bits_withSeed(content.data(), content.size(), seed);
}

struct Hasher::State {
  XXH3_state_t xxh{};
};

Hasher::Hasher(std::uint64_t seed) : state_(std::make_unique<State>()) {
  XXH3_64bits_reset_withSeed(&state_->xxh, seed);
}

Hasher::~Hasher() = default;

void Hasher::add(ByteView content) { XXH3_64bits_update(&state_->xxh, content.data(), content.size()); }

void Hasher::add(const Blob& content) {
  for_each_piece(content, [this](ByteView piece) { add(piece); });
}

std::uint64_t Hasher::digest() const { return XXH3_64bits_digest(&state_->xxh); }

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  while (::getrandom(&bits, sizeof bits, 0) != sizeof bits) {
    if (errno != EINTR) throw_errno("draw random bits");
  }
  return bits;
}

}  // namespace fanfold::detail

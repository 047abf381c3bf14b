// The 64-bit hash that Fanfold uses everywhere, and random bits.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// XXH3. Journals store these values, so the function is part of their format.
std::uint64_t hash_bytes(ByteView content, std::uint64_t seed = 0);

/// `hash_bytes` of content that comes in pieces.
class Hasher {
 public:
  explicit Hasher(std::uint64_t seed = 0);
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;
  ~Hasher();

  void add(ByteView content);
  void add(const Blob& content);
  std::uint64_t digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Fresh entropy from the kernel.
std::uint64_t random_bits();

}  // namespace fanfold::detail

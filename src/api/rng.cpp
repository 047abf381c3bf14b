// Implements `Rng`, the Philox4x64-10 generator that gives each task its own random stream.
#include "fanfold/task.hpp"

namespace fanfold {

// Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3". As in NumPy, the counter is
// incremented before each block is generated.
void Rng::refill() {
  __extension__ using Product = unsigned __int128;
  const auto high = [](Product product) { return static_cast<std::uint64_t>(product >> 64U); };
  const auto low = [](Product product) { return static_cast<std::uint64_t>(product); };
  std::array<std::uint64_t, 2> key = key_;
  block_ = {++blocks_, 0, 0, 0};
  for (int round = 0; round < 10; ++round) {
    const Product first = Product{0xD2E7470EE14C6C93U} * block_[0];
    const Product second = Product{0xCA5A826395121157U} * block_[2];
    block_ = {high(second) ^ block_[1] ^ key[0], low(second), high(first) ^ block_[3] ^ key[1], low(first)};
    key = {key[0] + 0x9E3779B97F4A7C15U, key[1] + 0xBB67AE8584CAA73BU};
  }
  next_ = 0;
}

}  // namespace fanfold

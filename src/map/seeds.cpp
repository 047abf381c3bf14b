#include <Random123/philox.h>

#include "base/range.hpp"
#include "map/workload.hpp"

namespace fanfold::detail {
namespace {

// A Feistel network is a permutation whatever its round function. Part of the stored format.
std::uint32_t permute(std::uint32_t number, std::uint64_t run_seed) {
  const philox4x32_key_t key{
      {static_cast<std::uint32_t>(run_seed), static_cast<std::uint32_t>(run_seed >> 32U)}};
  std::uint32_t left = number >> 16U;
  std::uint32_t right = number & 0xFFFFU;
  for (std::uint32_t round = 0; round < 4; ++round) {
    const philox4x32_ctr_t counter{{right, round, 0, 0}};
    left = std::exchange(right, left ^ (philox4x32(counter, key).v[0] & 0xFFFFU));
  }
  return left << 16U | right;
}

}  // namespace

// Permuting again until the number is back in range gives a permutation of the range.
std::uint32_t Attempt::seed() const {
  auto image = static_cast<std::uint32_t>(index % most_tasks);
  do {
    image = permute(image, run_seed);
  } while (image >= most_tasks);
  return image + 1;
}

}  // namespace fanfold::detail

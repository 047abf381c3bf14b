#include "journal/identity.hpp"

#include "base/hash.hpp"

namespace fanfold::detail {

std::uint64_t fresh_seed() { return random_bits() >> 11U; }

}  // namespace fanfold::detail

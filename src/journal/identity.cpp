#include "journal/identity.hpp"

#include "base/hash.hpp"
#include "base/text.hpp"

namespace fanfold::detail {

// The name is hashed because any word of a command may be taken for an absent file, even a secret from a
// variable.
FingerprintField output_field(std::string_view name) {
  return {fmt::format("output {:016x}", hash_bytes(bytes_of(name))), "", true};
}

bool is_output(const FingerprintField& field) { return field.name.starts_with("output "); }

std::uint64_t RunIdentity::seed_of_new_run() const {
  return seed.value_or(default_seed.value_or(fresh_seed()));
}

std::uint64_t fresh_seed() { return random_bits() >> 11U; }

}  // namespace fanfold::detail

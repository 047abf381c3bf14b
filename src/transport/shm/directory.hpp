#pragma once

#include "transport/shm/shm_context.hpp"

// A job's names. Each bucket is a list that never changes: a change stores a new one and swaps the bucket's
// word. Offsets are never reused, so a word that is still the same proves that its list was read whole.
namespace fanfold::detail {

/// The offset that has this name. If none has, it is the one that `make` returns; if another member is
/// quicker, what was made goes to `unmake`.
std::uint64_t find_or_add_name(ShmContext& context, const std::string& name,
                               FunctionRef<std::uint64_t()> make, FunctionRef<void(std::uint64_t)> unmake);

std::optional<std::uint64_t> find_name(ShmContext& context, const std::string& name);

/// Does nothing if the name now stands for another offset.
void remove_name(ShmContext& context, const std::string& name, std::uint64_t offset);

}  // namespace fanfold::detail

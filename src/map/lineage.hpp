#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace fanfold::detail {

/// Which runner a process descends from, even after it has lost its parent, session and environment.
struct Lineage {
  /// Shared by the runners of one keeper.
  std::uint32_t family = 0;
  std::uint32_t runner = 0;
};

std::uint32_t fresh_family();

/// Marks this process and all that it will start, unless a hard limit on file locks forbids it.
void found_lineage(Lineage lineage);

std::optional<Lineage> lineage_of(pid_t process);

/// Kills every process of the family, wherever it has been adopted.
void kill_family(std::uint32_t family);

}  // namespace fanfold::detail

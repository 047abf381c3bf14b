#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fanfold::detail {

/// A row that cannot be trusted, and that a run can do without.
struct DamagedRow {
  std::uint64_t key = 0;
  /// What is wrong, and what that costs.
  std::string warning;
};

/// The rows of one table to remove.
using Damage = std::vector<DamagedRow>;

}  // namespace fanfold::detail

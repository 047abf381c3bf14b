#pragma once

#include "engine/team.hpp"

namespace fanfold::detail {

/// What one member of a team is known to have done. Steps count from 1.
struct Standing {
  Presence presence = Presence::here;
  /// Twice the last step begun, plus one once it has ended.
  std::uint64_t progress = 0;
  std::uint64_t abandoned_step = 0;
  Fault fault = Fault::timeout;
  std::string reason;
  /// The last step in place of which it asked for a reform.
  std::uint64_t reform_step = 0;

  bool has_abandoned(std::uint64_t step) const { return abandoned_step != 0 && abandoned_step <= step; }
};

/// Why a step cannot end, if it cannot. `standing_at` takes a position.
std::optional<Setback> find_setback(const std::vector<MemberId>& members, std::uint64_t step,
                                    FunctionRef<Standing(std::size_t)> standing_at);

/// For a member that has kept a step from ending.
Setback abandonment_by(MemberId member, const Standing& standing, std::uint64_t step);

}  // namespace fanfold::detail

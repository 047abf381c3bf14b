#pragma once

#include "transport/team.hpp"

namespace fanfold::detail {

/// What one member of a team is known to have done. Steps count from 1.
struct MemberProgress {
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

/// Why a step cannot end, if it cannot. `progress_at` takes a position.
std::optional<StepFailure> find_step_failure(const std::vector<MemberId>& members, std::uint64_t step,
                                             FunctionRef<MemberProgress(std::size_t)> progress_at);

/// For a member that has kept a step from ending.
StepFailure abandonment_by(MemberId member, const MemberProgress& progress, std::uint64_t step);

}  // namespace fanfold::detail

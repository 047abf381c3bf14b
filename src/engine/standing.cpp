#include "engine/standing.hpp"

namespace fanfold::detail {

// Members who give up often leave next, so this looks for the first cause.
std::optional<Setback> find_setback(const std::vector<MemberId>& members, std::uint64_t step,
                                    FunctionRef<Standing(std::size_t)> standing_at) {
  std::vector<MemberId> lost;
  std::vector<MemberId> left;
  std::optional<Setback> quitting;
  for (std::size_t position = 0; position < members.size(); ++position) {
    const Standing standing = standing_at(position);
    const bool has_abandoned = standing.has_abandoned(step);
    if (has_abandoned || standing.reform_step == step)
      quitting = abandonment_by(members[position], standing, step);
    if (has_abandoned && standing.fault != Fault::loss) return quitting;
    if (standing.presence == Presence::here || standing.progress > 2 * step) continue;
    if (standing.presence != Presence::left) lost.push_back(members[position]);
    if (standing.presence == Presence::left && !has_abandoned) left.push_back(members[position]);
  }
  if (lost.empty() && left.empty()) return quitting;
  return Setback{Setback::Kind::departure, lost.empty() ? std::move(left) : std::move(lost)};
}

Setback abandonment_by(MemberId member, const Standing& standing, std::uint64_t step) {
  if (standing.has_abandoned(step))
    return {Setback::Kind::abandonment, {member}, standing.fault, standing.reason};
  return {standing.reform_step == step ? Setback::Kind::reform : Setback::Kind::abandonment, {member}};
}

}  // namespace fanfold::detail

#pragma once

#include <algorithm>

#include "transport/mesh.hpp"

namespace fanfold::detail {

class NativeCollectives;

/// Why a member gave up on a step. The others raise the same kind of error.
enum class Fault : std::uint8_t { loss, mismatch, timeout, merge };

/// Thrown by a team's waits when a step cannot end.
struct StepFailure {
  enum class Kind : std::uint8_t {
    /// The members went before they had done their part.
    departure,
    /// The member gave up, for `fault` and `reason`.
    abandonment,
    /// The member asks for `reform` in place of this step.
    reform,
    /// The deadline passed in waiting for the members.
    timeout,
  };

  Kind kind = Kind::timeout;
  std::vector<MemberId> members;
  Fault fault = Fault::timeout;
  std::string reason;
};

/// A fixed list of members who take numbered steps together, and agree on how each ended. A member's place
/// in the list is its position. Only `presence` and `leave` may be called during another call.
class Team {
 public:
  virtual ~Team() = default;

  virtual const std::vector<MemberId>& members() const = 0;
  /// Unlike the mesh's, it also knows of those who left only this team.
  virtual Presence presence(std::size_t position) const = 0;
  virtual void leave() = 0;

  /// Returns the topic of the step's messages.
  virtual Topic begin_step() = 0;
  /// Says that this member has done its part, so that its going no longer harms the step.
  virtual void end_step() = 0;
  /// Waits within a step, for something that the member at `position` does. Throws `StepFailure`.
  virtual void await(FunctionRef<bool()> ready, std::size_t position, Deadline& deadline) = 0;
  /// Makes the others' waits in this step and all later ones fail.
  virtual void abandon(Fault fault, std::string_view reason) = 0;

  /// Whether the step succeeded for every member that is still here. All of them get the same answer, or all
  /// get a `StepFailure`.
  virtual bool agree(bool succeeded, Deadline& deadline) = 0;

  enum class Newcomers : bool { keep_waiting, admit };
  /// Agrees on the team that follows: those still here in their order, and newcomers after the others of
  /// their role. Null if that is this team, and no step was abandoned. After an exception, the next call
  /// takes up the same agreement.
  virtual std::shared_ptr<Team> reform(Newcomers newcomers, Deadline& deadline) = 0;

  /// Null if the engine has none for this team.
  virtual NativeCollectives* native_collectives() = 0;
};

/// A team's token and members.
struct GroupView {
  std::uint64_t token = 0;
  std::vector<MemberId> members;

  bool contains(MemberId member) const { return std::ranges::find(members, member) != members.end(); }
  std::string encode() const;
  static GroupView decode(std::string_view encoded);
};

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
  /// Whether the member will never vote on this step.
  bool has_quit(std::uint64_t step) const { return has_abandoned(step) || reform_step == step; }
};

/// Why a step cannot end, if it cannot. `progress_at` takes a position.
std::optional<StepFailure> find_step_failure(const std::vector<MemberId>& members, std::uint64_t step,
                                             FunctionRef<MemberProgress(std::size_t)> progress_at);

/// For a member that has kept a step from ending.
StepFailure abandonment_by(MemberId member, const MemberProgress& progress, std::uint64_t step);

}  // namespace fanfold::detail

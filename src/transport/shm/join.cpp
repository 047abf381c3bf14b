#include "transport/shm/join.hpp"

#include <thread>

#include "transport/admission.hpp"
#include "transport/rank_reservations.hpp"
#include "transport/shm/rendezvous_socket.hpp"
#include "transport/shm/shm_mesh.hpp"
#include "transport/shm/shm_team.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration first_pause = 200us;
constexpr Duration longest_pause = 50ms;

class ShmBootstrap {
 public:
  ShmBootstrap(const JoinSpec& place, Deadline& deadline) : place_(place), deadline_(deadline) {}

  Admission enter() {
    for (Duration pause = first_pause;; pause = std::min(2 * pause, longest_pause)) {
      if (std::optional<Access> access = reach_job()) {
        if (std::optional<Admission> admission = try_to_enter(std::move(*access)))
          return std::move(*admission);
      }
      const Duration left = deadline_.next_sleep();
      if (left == Duration::zero()) throw_join_timeout(place_, deadline_, awaited_);
      std::this_thread::sleep_for(std::min(pause, left));
    }
  }

 private:
  std::optional<Access> reach_job() {
    if (place_.size) {
      if (std::optional<Access> access = try_to_found(place_)) return access;
    }
    const bool launch_has_ended = !place_.size && place_.launched && !launch_is_running(place_);
    std::optional<Access> access = knock(place_.job);
    if (!access && launch_has_ended && !connect_to_job(place_.job)) throw_job_ended(place_);
    if (!access) awaited_ = Awaited::job;
    return access;
  }

  std::optional<Admission> try_to_enter(Access access) {
    ShmContext& shm_context = *access.shm_context;
    if ((place_.size || place_.rank) && is_ending(shm_context)) {
      awaited_ = Awaited::end_of_earlier_job;
      return std::nullopt;
    }
    check_terms(place_, shm_context.lobby().size, shm_context.lobby().on_loss);
    const auto mesh = std::make_shared<ShmMesh>(std::move(access), place_.role);
    if (claim_rank(shm_context)) {
      await_founding(shm_context);
      if (auto team = ShmTeam::from_group_view(mesh, shm_context.lobby().founded))
        return Admission{mesh, std::move(team)};
    }
    // A team may have been founded since the check above, which will now say what is wrong.
    if (place_.rank) return std::nullopt;
    return Admission{mesh, await_invitation(mesh)};
  }

  static std::optional<MemberId> holder(const ShmContext& shm_context, unsigned rank) {
    const std::uint32_t claim = shm_context.lobby().claims[rank];
    return claim == 0 ? std::nullopt : std::optional(claim - 1);
  }

  static bool has_active_members(const ShmContext& shm_context) {
    for (MemberId member = 0; member < shm_context.slots_taken(); ++member) {
      const Slot& slot = shm_context.slot(member);
      if (slot.presence == Presence::here && (!slot.is_newcomer || slot.invitation != 0)) return true;
    }
    return false;
  }

  // One that was refused or gave up waiting has left too, which says nothing about the job.
  static bool was_admitted(const ShmContext& shm_context, MemberId member) {
    const Slot& slot = shm_context.slot(member);
    return slot.invitation != 0 || holder(shm_context, slot.first_rank) == member;
  }

  // A program may join, leave and join again before its peers have left.
  bool is_ending(const ShmContext& shm_context) const {
    if (shm_context.lobby().founded == 0) return false;
    if (!has_active_members(shm_context)) return true;
    for (MemberId member = 0; member < shm_context.slots_taken(); ++member) {
      if (shm_context.presence(member) != Presence::left || !was_admitted(shm_context, member)) continue;
      const auto holds_rank = [&](unsigned rank) { return holder(shm_context, rank) == member; };
      if (is_earlier_self(place_, shm_context.lobby().size, shm_context.identity(member), holds_rank))
        return true;
    }
    return false;
  }

  // Until the team is founded, a rank whose holder has gone is free again.
  static bool try_claim(ShmContext& shm_context, unsigned rank, MemberId member) {
    std::uint32_t claim = shm_context.lobby().claims[rank];
    if (shm_context.lobby().founded != 0 || (claim != 0 && shm_context.presence(claim - 1) == Presence::here))
      return false;
    shm_context.slot(member).first_rank = rank;
    return shm_context.lobby().claims[rank].compare_exchange_strong(claim, member + 1);
  }

  bool claim_rank(ShmContext& shm_context) const {
    if (!place_.rank) {
      for (unsigned rank = 0; rank < place_.size.value_or(0); ++rank) {
        if (try_claim(shm_context, rank, shm_context.me())) return true;
      }
      return false;
    }
    if (try_claim(shm_context, *place_.rank, shm_context.me())) return true;
    const MemberId other = holder(shm_context, *place_.rank).value_or(0);
    if (shm_context.presence(other) == Presence::left) return false;
    throw_rank_taken(place_, shm_context.identity(other), shm_context.presence(other));
  }

  static bool is_missing(const ShmContext& shm_context, unsigned rank) {
    const std::optional<MemberId> member = holder(shm_context, rank);
    return !member || shm_context.presence(*member) == Presence::left;
  }

  static bool try_to_found_team(ShmContext& shm_context) {
    SegmentHeader& lobby = shm_context.lobby();
    if (lobby.founded != 0) return true;
    std::vector<MemberId> members;
    for (unsigned rank = 0; rank < lobby.size; ++rank) {
      if (is_missing(shm_context, rank)) return false;
      members.push_back(lobby.claims[rank] - 1);
    }
    const std::uint64_t group_view = ShmTeam::draft_group_view(shm_context, members);
    if (std::uint64_t none = 0; !lobby.founded.compare_exchange_strong(none, group_view))
      shm_context.arena().discard(group_view);
    shm_context.ring_all();
    return true;
  }

  // A process that ends before it joins counts as one that was lost just after.
  void stand_in_for_the_ended(ShmContext& shm_context) const {
    const unsigned size = shm_context.lobby().size;
    for (unsigned rank = 0; rank < size; ++rank) {
      if (!is_missing(shm_context, rank)) continue;
      if (rank_is_reserved(place_.job, rank)) return;
      if (is_missing(shm_context, rank))
        try_claim(shm_context, rank, shm_context.add_absentee(role_of_rank(place_, rank, size)));
    }
  }

  void await_founding(ShmContext& shm_context) const {
    const auto is_founded = [&shm_context] { return shm_context.lobby().founded != 0; };
    const auto check = [&] {
      if (place_.launched) stand_in_for_the_ended(shm_context);
      return try_to_found_team(shm_context);
    };
    if (try_to_found_team(shm_context) || shm_context.await(is_founded, check, deadline_)) return;
    std::vector<unsigned> missing;
    for (unsigned rank = 0; rank < shm_context.lobby().size; ++rank) {
      if (is_missing(shm_context, rank)) missing.push_back(rank);
    }
    if (!is_founded()) throw_join_timeout(place_, deadline_, missing);
  }

  std::shared_ptr<Team> await_invitation(const std::shared_ptr<ShmMesh>& mesh) const {
    ShmContext& shm_context = mesh->shm_context();
    Slot& mine = shm_context.slot(shm_context.me());
    mine.is_newcomer = true;
    const auto is_invited = [&mine] { return mine.invitation != 0; };
    const auto is_hopeless = [&] {
      return mine.presence != Presence::here ||
             (shm_context.lobby().founded != 0 && !has_active_members(shm_context));
    };
    if (!mesh->await(is_invited, is_hopeless, deadline_)) {
      throw_join_timeout(place_, deadline_, Awaited::admission);
    }
    std::shared_ptr<Team> team = is_invited() ? ShmTeam::from_group_view(mesh, mine.invitation) : nullptr;
    if (!team) throw_job_ended(place_);
    return team;
  }

  const JoinSpec& place_;
  Deadline& deadline_;
  Awaited awaited_ = Awaited::job;
};

}  // namespace

Admission enter_shm_job(const JoinSpec& place, Deadline& deadline) {
  return ShmBootstrap(place, deadline).enter();
}

}  // namespace fanfold::detail

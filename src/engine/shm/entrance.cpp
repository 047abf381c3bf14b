#include "engine/shm/entrance.hpp"

#include <thread>

#include "engine/admission.hpp"
#include "engine/places.hpp"
#include "engine/shm/address.hpp"
#include "engine/shm/shm_mesh.hpp"
#include "engine/shm/shm_team.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration first_pause = 200us;
constexpr Duration longest_pause = 50ms;

class Entrance {
 public:
  Entrance(const Place& place, Deadline& deadline) : place_(place), deadline_(deadline) {}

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
    Hall& hall = *access.hall;
    if ((place_.size || place_.rank) && is_ending(hall)) {
      awaited_ = Awaited::end_of_earlier_job;
      return std::nullopt;
    }
    check_terms(place_, hall.lobby().size, hall.lobby().on_loss);
    const auto mesh = std::make_shared<ShmMesh>(std::move(access), place_.role);
    if (claim_rank(hall)) {
      await_founding(hall);
      if (auto team = ShmTeam::from_charter(mesh, hall.lobby().founded))
        return Admission{mesh, std::move(team)};
    }
    // A team may have been founded since the check above, which will now say what is wrong.
    if (place_.rank) return std::nullopt;
    return Admission{mesh, await_invitation(mesh)};
  }

  static std::optional<MemberId> holder(const Hall& hall, unsigned rank) {
    const std::uint32_t claim = hall.lobby().claims[rank];
    return claim == 0 ? std::nullopt : std::optional(claim - 1);
  }

  static bool has_active_members(const Hall& hall) {
    for (MemberId member = 0; member < hall.slots_taken(); ++member) {
      const Slot& slot = hall.slot(member);
      if (slot.presence == Presence::here && (!slot.is_newcomer || slot.invitation != 0)) return true;
    }
    return false;
  }

  // One that was refused or gave up waiting has left too, which says nothing about the job.
  static bool was_admitted(const Hall& hall, MemberId member) {
    const Slot& slot = hall.slot(member);
    return slot.invitation != 0 || holder(hall, slot.first_rank) == member;
  }

  // A program may join, leave and join again before its peers have left.
  bool is_ending(const Hall& hall) const {
    if (hall.lobby().founded == 0) return false;
    if (!has_active_members(hall)) return true;
    for (MemberId member = 0; member < hall.slots_taken(); ++member) {
      if (hall.presence(member) != Presence::left || !was_admitted(hall, member)) continue;
      if (place_.rank ? *place_.rank >= hall.lobby().size || holder(hall, *place_.rank) == member
                      : hall.slot(member).process == ::getpid()) {
        return true;
      }
    }
    return false;
  }

  // Until the team is founded, a rank whose holder has gone is free again.
  static bool try_claim(Hall& hall, unsigned rank, MemberId member) {
    std::uint32_t claim = hall.lobby().claims[rank];
    if (hall.lobby().founded != 0 || (claim != 0 && hall.presence(claim - 1) == Presence::here)) return false;
    hall.slot(member).first_rank = rank;
    return hall.lobby().claims[rank].compare_exchange_strong(claim, member + 1);
  }

  bool claim_rank(Hall& hall) const {
    if (!place_.rank) {
      for (unsigned rank = 0; rank < place_.size.value_or(0); ++rank) {
        if (try_claim(hall, rank, hall.me())) return true;
      }
      return false;
    }
    if (try_claim(hall, *place_.rank, hall.me())) return true;
    const MemberId other = holder(hall, *place_.rank).value_or(0);
    if (hall.presence(other) == Presence::left) return false;
    throw_rank_taken(place_, {Role::worker, host_name(), hall.slot(other).process}, hall.presence(other));
  }

  static bool is_missing(const Hall& hall, unsigned rank) {
    const std::optional<MemberId> member = holder(hall, rank);
    return !member || hall.presence(*member) == Presence::left;
  }

  static bool try_to_found_team(Hall& hall) {
    Lobby& lobby = hall.lobby();
    if (lobby.founded != 0) return true;
    std::vector<MemberId> members;
    for (unsigned rank = 0; rank < lobby.size; ++rank) {
      if (is_missing(hall, rank)) return false;
      members.push_back(lobby.claims[rank] - 1);
    }
    const std::uint64_t charter = ShmTeam::draft_charter(hall, members);
    if (std::uint64_t none = 0; !lobby.founded.compare_exchange_strong(none, charter))
      hall.arena().discard(charter);
    hall.ring_all();
    return true;
  }

  // A process that ends before it joins counts as one that was lost just after.
  void stand_in_for_the_ended(Hall& hall) const {
    const unsigned size = hall.lobby().size;
    for (unsigned rank = 0; rank < size; ++rank) {
      if (!is_missing(hall, rank)) continue;
      if (place_is_held(place_.job, rank)) return;
      if (is_missing(hall, rank)) {
        try_claim(hall, rank, hall.add_absentee(role_of_rank(place_, rank, size)));
      }
    }
  }

  void await_founding(Hall& hall) const {
    const auto is_founded = [&hall] { return hall.lobby().founded != 0; };
    const auto check = [&] {
      if (place_.launched) stand_in_for_the_ended(hall);
      return try_to_found_team(hall);
    };
    if (try_to_found_team(hall) || hall.await(is_founded, check, deadline_)) return;
    std::vector<unsigned> missing;
    for (unsigned rank = 0; rank < hall.lobby().size; ++rank) {
      if (is_missing(hall, rank)) missing.push_back(rank);
    }
    if (!is_founded()) throw_join_timeout(place_, deadline_, missing);
  }

  std::shared_ptr<Team> await_invitation(const std::shared_ptr<ShmMesh>& mesh) const {
    Hall& hall = mesh->hall();
    Slot& mine = hall.slot(hall.me());
    mine.is_newcomer = true;
    const auto is_invited = [&mine] { return mine.invitation != 0; };
    const auto is_hopeless = [&] {
      return mine.presence != Presence::here || (hall.lobby().founded != 0 && !has_active_members(hall));
    };
    if (!mesh->await(is_invited, is_hopeless, deadline_)) {
      throw_join_timeout(place_, deadline_, Awaited::admission);
    }
    std::shared_ptr<Team> team = is_invited() ? ShmTeam::from_charter(mesh, mine.invitation) : nullptr;
    if (!team) throw_job_ended(place_);
    return team;
  }

  const Place& place_;
  Deadline& deadline_;
  Awaited awaited_ = Awaited::job;
};

}  // namespace

Admission enter_shm_job(const Place& place, Deadline& deadline) { return Entrance(place, deadline).enter(); }

}  // namespace fanfold::detail

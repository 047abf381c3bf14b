#include "engine/shm/shm_team.hpp"

#include "engine/shm/shm_mesh.hpp"

namespace fanfold::detail {

struct alignas(cache_gap) ShmTeam::Head {
  /// How the last even and odd steps ended: see `decide`.
  std::array<std::atomic<std::uint64_t>, 2> decisions;
  /// The charter of the next team, which is even, or `unchanged` after a reform that kept this one.
  std::atomic<std::uint64_t> successor;
};

struct alignas(cache_gap) ShmTeam::Seat {
  /// Twice the last step begun, plus one once it has ended.
  std::atomic<std::uint64_t> progress;
  /// Twice the last step voted on, plus one if it succeeded.
  alignas(cache_gap) std::atomic<std::uint64_t> vote;
  std::atomic<std::uint64_t> abandoned_step;
  std::atomic<std::uint64_t> reform_step;
  std::atomic<std::uint64_t> reforms_begun;
  std::atomic<bool> left;
  /// Set from the start, so it is false only in a table that has been freed.
  std::atomic<bool> is_taken;
  /// Whether the member has let go of the table.
  std::atomic<bool> done;
  Fault fault;
  std::uint16_t reason_size;
  std::array<char, 850> reason;
};

/// What it takes to free a table after the team has gone.
struct ShmTeam::Lease {
  Hall& hall;
  std::uint64_t token;
  std::uint64_t charter;
  std::vector<MemberId> members;
  std::size_t me;

  void release() const {
    hall.arena().release({token, table_size(members.size())});
    if (charter != 0) hall.arena().discard(charter);
  }
  bool is_done(std::size_t position) const {
    std::byte done{};
    hall.arena().read(token + sizeof(Head) + position * sizeof(Seat) + offsetof(Seat, done), {&done, 1});
    return done != std::byte{};
  }
  // This member is done, so a table that denies it has been freed.
  bool try_to_release() const {
    if (!is_done(me)) return true;
    for (std::size_t position = 0; position < members.size(); ++position) {
      if (hall.presence(members[position]) == Presence::here && !is_done(position)) return false;
    }
    release();
    return true;
  }
};

namespace {

constexpr unsigned position_shift = 2;
constexpr unsigned step_shift = 18;
static_assert(most_members <= 1 << (step_shift - position_shift));

std::uint64_t unchanged(std::uint64_t reforms) { return 2 * reforms + 1; }

}  // namespace

std::uint64_t ShmTeam::table_size(std::size_t members) {
  return Arena::rounded(sizeof(Head) + members * sizeof(Seat)) +
         Rounds::memory_size(std::min(members, Rounds::most_members));
}

std::uint64_t ShmTeam::draft_charter(Hall& hall, const std::vector<MemberId>& members) {
  PacketWriter out;
  out.put(hall.arena().reserve(table_size(members.size())).offset);
  out.put_raw(std::as_bytes(std::span(members)));
  return hall.arena().store(out.body());
}

std::shared_ptr<ShmTeam> ShmTeam::from_charter(const std::shared_ptr<ShmMesh>& mesh, std::uint64_t charter) {
  PacketReader in({Blob::own(mesh->hall().arena().load(charter)), {}});
  const std::uint64_t token = in.bytes_left() > 0 ? in.get<std::uint64_t>() : 0;
  std::vector<MemberId> members;
  while (in.bytes_left() > 0) members.push_back(in.get<MemberId>());
  if (token == 0 || std::ranges::find(members, mesh->me()) == members.end()) return nullptr;
  auto team = std::make_shared<ShmTeam>(mesh, token, std::move(members));
  team->charter_ = charter;
  return team;
}

ShmTeam::ShmTeam(std::shared_ptr<ShmMesh> mesh, std::uint64_t token, std::vector<MemberId> members)
    : mesh_(std::move(mesh)),
      hall_(mesh_->hall()),
      token_(token),
      members_(std::move(members)),
      me_(static_cast<std::size_t>(std::ranges::find(members_, hall_.me()) - members_.begin())) {
  const Extent seats{token, sizeof(Head) + members_.size() * sizeof(Seat)};
  hall_.arena().commit(seats);
  table_ = hall_.arena().map(seats);
  seat(me_).is_taken = true;
  if (hall_.lobby().has_shortcuts && members_.size() <= Rounds::most_members) {
    rounds_.emplace(hall_, *this,
                    Extent{token + Arena::rounded(seats.size), Rounds::memory_size(members_.size())});
  }
}

ShmTeam::~ShmTeam() {
  mesh_->drop_messages(token_ + 1);
  seat(me_).done = true;
  const auto holds_table = [this](std::size_t position) {
    return !seat(position).done && hall_.presence(members_[position]) == Presence::here;
  };
  if (members_where(holds_table).empty() || !seat(me_).is_taken) {
    lease().release();
  } else {
    mesh_->vacated().add([lease = lease()] { return lease.try_to_release(); });
  }
}

ShmTeam::Lease ShmTeam::lease() const { return {hall_, token_, charter_, members_, me_}; }

ShmTeam::Seat& ShmTeam::seat(std::size_t position) const {
  return reinterpret_cast<Seat*>(table_.data() + sizeof(Head))[position];
}

Presence ShmTeam::presence(std::size_t position) const {
  const Presence in_job = hall_.presence(members_[position]);
  return seat(position).left ? Presence::left : in_job;
}

void ShmTeam::leave() {
  if (is_here(me_)) seat(me_).left = true;
  ring_all();
  // After a reform that this member gave up on, the others may have taken it into their next team.
  const std::uint64_t successor = head().successor;
  if (successor == 0 || successor % 2 != 0) return;
  if (const std::shared_ptr<ShmTeam> next = from_charter(mesh_, successor)) next->leave();
}

void ShmTeam::ring_all() const {
  for (const MemberId member : members_) hall_.slot(member).bell.ring();
}

Topic ShmTeam::begin_step() {
  seat(me_).progress.store(2 * ++step_, std::memory_order_relaxed);
  return {token_ + 1, static_cast<std::int64_t>(step_)};
}

// The others do not wait for a fenced member, so what it has read may have been overwritten.
void ShmTeam::end_step() {
  if (hall_.presence(hall_.me()) != Presence::here) check_self();
  seat(me_).progress.store(2 * step_ + 1, std::memory_order_release);
}

std::vector<MemberId> ShmTeam::members_where(FunctionRef<bool(std::size_t)> holds) const {
  std::vector<MemberId> found;
  for (std::size_t position = 0; position < members_.size(); ++position) {
    if (holds(position)) found.push_back(members_[position]);
  }
  return found;
}

// Whether it is here is read first: all else that it did before it went is then final.
Standing ShmTeam::standing(std::size_t position) const {
  const Seat& theirs = seat(position);
  Standing standing{presence(position), theirs.progress, theirs.abandoned_step};
  standing.reform_step = theirs.reform_step;
  if (standing.abandoned_step == 0) return standing;
  standing.fault = theirs.fault;
  standing.reason.assign(theirs.reason.data(), theirs.reason_size);
  return standing;
}

// A fenced member that has touched a freed table has filled its holes again.
void ShmTeam::release_if_refilled() const {
  if (!seat(me_).is_taken) lease().release();
}

void ShmTeam::check_self() const {
  if (is_here(me_)) return;
  release_if_refilled();
  throw Setback{Setback::Kind::departure, {hall_.me()}};
}

void ShmTeam::await(FunctionRef<bool()> ready, std::size_t position, Deadline& deadline) {
  if (!ready() && !hall_.spin(ready, [this] { return hall_.is_crowded(); })) sleep(ready, position, deadline);
}

void ShmTeam::sleep(FunctionRef<bool()> ready, const std::size_t& awaited, Deadline& deadline) {
  // What a member did just before it went or gave up still counts.
  const auto check = [&] {
    check_self();
    const auto setback =
        find_setback(members_, step_, [this](std::size_t position) { return standing(position); });
    if (setback && !ready()) throw Setback(*setback);
    return setback.has_value();
  };
  if (hall_.sleep(ready, check, deadline)) return;
  std::vector<MemberId> late =
      members_where([this](std::size_t position) { return seat(position).progress < 2 * step_; });
  throw Setback{Setback::Kind::timeout, late.empty() ? std::vector{members_[awaited]} : std::move(late)};
}

void ShmTeam::abandon(Fault fault, std::string_view reason) {
  Seat& mine = seat(me_);
  if (!is_here(me_)) return release_if_refilled();
  if (mine.abandoned_step != 0) return;
  mine.fault = fault;
  mine.reason_size = static_cast<std::uint16_t>(reason.copy(mine.reason.data(), mine.reason.size()));
  mine.abandoned_step = step_;
  ring_all();
}

// The first proposal for a step stands. It holds the step, the outcome, and who caused it to be called off.
std::uint64_t ShmTeam::decide(Outcome outcome, std::size_t position) {
  auto& word = head().decisions[step_ % 2];
  const std::uint64_t proposal =
      step_ << step_shift | position << position_shift | static_cast<std::uint64_t>(outcome);
  std::uint64_t standing = word;
  if (standing >> step_shift < step_ && word.compare_exchange_strong(standing, proposal)) standing = proposal;
  ring_all();
  return standing;
}

bool ShmTeam::agree(bool succeeded, Deadline& deadline) {
  check_self();
  seat(me_).vote = 2 * step_ + succeeded;
  Outcome outcome = Outcome::succeeded;
  std::size_t next = 0;
  const auto is_settled = [&] {
    for (; next < members_.size(); ++next) {
      const bool here = is_here(next);
      const std::uint64_t vote = seat(next).vote;
      if (vote == 2 * step_) outcome = Outcome::failed;
      if (vote >= 2 * step_) continue;
      if (const Standing theirs = standing(next);
          theirs.has_abandoned(step_) || theirs.reform_step == step_) {
        outcome = Outcome::called_off;
        return true;
      }
      if (here) return head().decisions[step_ % 2] >> step_shift >= step_;
    }
    return true;
  };
  const auto check = [this] { return check_self(), false; };
  const bool in_time = hall_.await(is_settled, check, deadline);
  check_self();
  const std::uint64_t decision =
      in_time ? decide(outcome, next % members_.size()) : decide(Outcome::called_off, me_);
  check_self();

  outcome = static_cast<Outcome>(decision % (1U << position_shift));
  if (outcome != Outcome::called_off) return outcome == Outcome::succeeded;
  const std::size_t cause = decision % (1U << step_shift) >> position_shift;
  if (cause != me_) throw abandonment_by(members_[cause], standing(cause), step_);
  throw Setback{Setback::Kind::timeout, members_where([this](std::size_t position) {
                  return is_here(position) && seat(position).vote < 2 * step_;
                })};
}

std::uint64_t ShmTeam::propose_successor(Newcomers newcomers) const {
  std::vector<MemberId> next = members_where([this](std::size_t position) { return is_here(position); });
  const std::size_t survivors = next.size();
  for (MemberId member = 0; newcomers == Newcomers::admit && member < hall_.slots_taken(); ++member) {
    const Slot& slot = hall_.slot(member);
    if (slot.is_newcomer && slot.invitation == 0 && slot.presence == Presence::here) next.push_back(member);
  }
  const auto is_out_of_step = [this](std::size_t position) {
    return seat(position).abandoned_step != 0 || seat(position).reform_step != step_;
  };
  if (survivors == members_.size() && next.size() == survivors && members_where(is_out_of_step).empty()) {
    return unchanged(reforms_ended_ + 1);
  }
  if (next.size() > survivors) {
    std::stable_partition(next.begin(), next.end(),
                          [this](MemberId member) { return hall_.slot(member).role == Role::worker; });
  }
  return draft_charter(hall_, next);
}

std::shared_ptr<Team> ShmTeam::reform(Newcomers newcomers, Deadline& deadline) {
  const std::uint64_t reform = reforms_ended_ + 1;
  if (seat(me_).reforms_begun < reform) {
    seat(me_).reform_step = ++step_;
    seat(me_).reforms_begun = reform;
    ring_all();
  }
  const auto is_late = [&](std::size_t position) {
    return seat(position).reforms_begun < reform && is_here(position);
  };
  std::size_t next = 0;
  const auto all_arrived = [&] {
    while (next < members_.size() && !is_late(next)) ++next;
    return next == members_.size();
  };
  const auto check = [this] { return check_self(), false; };
  if (!hall_.await(all_arrived, check, deadline)) {
    if (auto late = members_where(is_late); !late.empty())
      throw Setback{Setback::Kind::timeout, std::move(late)};
  }
  check_self();

  std::uint64_t successor = head().successor;
  if (successor == (reform == 1 ? 0 : unchanged(reform - 1))) {
    const std::uint64_t proposal = propose_successor(newcomers);
    if (head().successor.compare_exchange_strong(successor, proposal)) successor = proposal;
    if (successor != proposal && proposal % 2 == 0) hall_.arena().discard(proposal);
  }
  if (successor % 2 != 0) {
    reforms_ended_ = reform;
    end_step();
    return nullptr;
  }
  const std::shared_ptr<ShmTeam> team = from_charter(mesh_, successor);
  check_self();
  // One who left while the list was drawn up may not have seen that it is on it.
  for (const MemberId member : members_where([this](std::size_t at) { return seat(at).left.load(); })) {
    const auto found = std::ranges::find(team->members_, member);
    if (found == team->members_.end()) continue;
    team->seat(static_cast<std::size_t>(found - team->members_.begin())).left = true;
  }
  // Every member invites them, because any one may die first.
  for (const MemberId member : team->members()) {
    Slot& slot = hall_.slot(member);
    std::uint64_t none = 0;
    if (slot.is_newcomer && slot.invitation.compare_exchange_strong(none, successor)) slot.bell.ring();
  }
  return team;
}

}  // namespace fanfold::detail

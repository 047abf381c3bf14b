// How a collective is tried, agreed on, tried again and given up.
#include <algorithm>

#include "base/text.hpp"
#include "group/collectives.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view advice = ". Call regroup() on every member that goes on";

std::string without_advice(std::string_view message) {
  if (message.ends_with(advice)) message.remove_suffix(advice.size());
  return std::string(message);
}

PeerLost with_advice(const PeerLost& loss) { return {loss.what() + std::string(advice), loss.members()}; }

std::vector<MemberId> missing_from(const Team& team) {
  std::vector<MemberId> missing;
  for (std::size_t position = 0; position < team.members().size(); ++position) {
    if (team.presence(position) != Presence::here) missing.push_back(team.members()[position]);
  }
  return missing;
}

}  // namespace

class Collectives::Turn {
 public:
  Turn(Collectives& owner, std::string_view call) : busy_(owner.busy_) {
    owner.roster_.check_usable(call);
    if (busy_.exchange(true, std::memory_order_acquire)) {
      throw InvalidInput(
          text("{} was called during another collective of the same group; give each thread a "
               "group of its own, with split",
               call));
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool>& busy_;
};

Collectives::Collectives(Roster& roster, Team::Newcomers newcomers)
    : roster_(roster), newcomers_(newcomers), lineup_(roster.lineup()) {
  note_contributors();
}

void Collectives::run(CallForm& call, const Root& root, Seconds timeout, Body body, Accord accord) {
  const Turn turn(*this, name_of(call.verb()));
  if (breakage_) {
    announce_breakage();
    throw_broken(call.verb());
  }
  Deadline deadline(timeout.value_or(roster_.terms().timeout), roster_.terms().check_interrupt);
  std::optional<PeerLost> lost_root;
  try {
    try {
      lost_root = attempt_until_agreed(call, root, deadline, body, accord);
    } catch (const Setback& setback) {
      throw_as_error(setback, name_of(call.verb()), deadline);
    } catch (...) {
      // A member that has been given up may have stumbled over memory that the others have freed.
      if (!deadline.interrupted()) roster_.check_usable(name_of(call.verb()));
      throw;
    }
  } catch (...) {
    record_failure(call.verb(), deadline);
    throw;
  }
  // All survivors are still in step.
  if (lost_root) throw PeerLost(*lost_root);
  if (!contributors_are_current_) note_contributors();
}

std::optional<PeerLost> Collectives::attempt_until_agreed(CallForm& call, const Root& root,
                                                          Deadline& deadline, Body body, Accord accord) {
  for (;; shrink(deadline)) {
    Team& team = *lineup_->team;
    CallAttempt attempt{roster_.mesh(),    team, lineup_->ranks, lineup_->me, 0,
                        team.begin_step(), call, deadline};
    checked_timeout(deadline.seconds());
    if (root) {
      const MemberId id = roster_.resolve(*root, "root");
      attempt.root = static_cast<std::size_t>(std::ranges::find(team.members(), id) - team.members().begin());
      if (attempt.root == attempt.size()) {
        if (!shrinks()) throw roster_.loss(name_of(call.verb()), {id});
        team.end_step();
        return roster_.loss(text("{}, which needs its root,", name_of(call.verb())), {id});
      }
      call.set_root(attempt.ranks[attempt.root]);
    }

    const bool needs_accord = shrinks() || accord == Accord::required;
    bool succeeded = true;
    try {
      if (Shortcuts* shortcuts = team.shortcuts()) {
        ShortcutRoute route(attempt, *shortcuts);
        body(route, attempt);
      } else {
        MessageRoute route(attempt);
        body(route, attempt);
      }
      team.end_step();
    } catch (const Setback& setback) {
      if (!needs_accord || setback.kind != Setback::Kind::departure) throw;
      succeeded = false;
    }
    if (!needs_accord || team.agree(succeeded, deadline)) return std::nullopt;
    if (!shrinks()) throw Setback{Setback::Kind::departure, missing_from(team)};
  }
}

void Collectives::shrink(Deadline& deadline) {
  pending_ = Pending::shrink;
  if (std::shared_ptr<Team> team = lineup_->team->reform(Team::Newcomers::keep_waiting, deadline)) {
    lineup_ = roster_.adopt(std::move(team), Roster::Ranks::keep);
    contributors_are_current_ = false;
  }
  pending_ = Pending::nothing;
}

void Collectives::regroup(Seconds timeout) {
  const Turn turn(*this, "regroup");
  Deadline deadline = roster_.deadline(timeout);
  announce_breakage();
  breakage_ = {Fault::timeout, "regroup did not end", {}};
  try {
    if (pending_ == Pending::shrink) shrink(deadline);
    pending_ = Pending::regroup;
    std::shared_ptr<Team> team = lineup_->team->reform(newcomers_, deadline);
    if (!team && lineup_->ranks.size() < lineup_->members.size()) team = lineup_->team;
    if (team) {
      lineup_ = roster_.adopt(std::move(team), Roster::Ranks::renumber);
      note_contributors();
    }
  } catch (const Setback& setback) {
    throw_as_error(setback, "regroup", deadline);
  }
  pending_ = Pending::nothing;
  breakage_.reset();
}

void Collectives::give_up(std::string_view call, const std::string& reason) {
  if (!roster_.is_usable() || busy_.exchange(true)) return;
  if (!breakage_) {
    breakage_ = {Fault::mismatch, text("{} failed: {}", call, reason), {}};
    lineup_->team->begin_step();
    lineup_->team->abandon(breakage_->fault, breakage_->reason);
  }
  busy_ = false;
}

void Collectives::throw_as_error(const Setback& setback, std::string_view call, const Deadline& deadline) {
  roster_.check_usable(call);
  if (setback.kind == Setback::Kind::departure) throw with_advice(roster_.loss(call, setback.members));
  if (setback.kind == Setback::Kind::timeout) throw roster_.timeout(call, deadline, setback.members);
  const std::string other = roster_.name(setback.members);
  if (setback.kind == Setback::Kind::reform) {
    throw Mismatch(text("the calls do not match: {} called {}, but {} called regroup",
                        roster_.name({roster_.me()}), call, other));
  }
  // Those who follow suit pass the first cause on as they got it.
  const std::string message =
      setback.reason.starts_with("on rank ")
          ? setback.reason
          : text("on {}, {}", other, setback.reason.empty() ? "the call timed out" : setback.reason);
  if (setback.fault == Fault::timeout) throw Timeout(message);
  if (setback.fault == Fault::merge) throw FoldFailed(message);
  if (setback.fault == Fault::mismatch) throw Mismatch(message);
  throw with_advice(roster_.loss(call, missing_from(*lineup_->team)));
}

// After Ctrl-C a member mostly leaves, which tells the others more than a failure would. If it regroups or
// tries another collective instead, they hear of this then.
void Collectives::record_failure(Verb verb, const Deadline& deadline) {
  try {
    throw;
  } catch (const PeerLost& error) {
    breakage_ = {Fault::loss, without_advice(error.what()), error.members()};
  } catch (const Timeout& error) {
    breakage_ = {Fault::timeout, error.what(), {}};
  } catch (const Mismatch& error) {
    breakage_ = {Fault::mismatch, error.what(), {}};
  } catch (const FoldFailed& error) {
    breakage_ = {Fault::merge, error.what(), {}};
  } catch (...) {
    breakage_ = {Fault::mismatch,
                 deadline.interrupted() ? text("{} was interrupted", name_of(verb))
                                        : text("{} failed: {}", name_of(verb), describe_current_exception()),
                 {}};
  }
  if (!deadline.interrupted()) lineup_->team->abandon(breakage_->fault, breakage_->reason);
}

void Collectives::announce_breakage() {
  if (breakage_ && pending_ == Pending::nothing) lineup_->team->abandon(breakage_->fault, breakage_->reason);
}

void Collectives::throw_broken(Verb verb) const {
  const std::string message =
      text("{} cannot follow a failed collective ({}){}", name_of(verb), breakage_->reason, advice);
  if (breakage_->fault == Fault::loss) throw PeerLost(message, breakage_->lost);
  if (breakage_->fault == Fault::mismatch) throw Mismatch(message);
  throw Error(message);
}

void Collectives::note_contributors() {
  const std::lock_guard lock(contributors_mutex_);
  contributors_ = lineup_->ranks;
  contributors_are_current_ = true;
}

std::vector<int> Collectives::contributors() const {
  const std::lock_guard lock(contributors_mutex_);
  return contributors_;
}

}  // namespace fanfold::detail

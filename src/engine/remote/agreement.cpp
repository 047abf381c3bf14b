#include "engine/remote/agreement.hpp"

#include <algorithm>

namespace fanfold::detail {

// One that has left may have been killed while it told the others, so a leader's leaving counts as its death.
void Agreement::update(const std::vector<MemberId>& members, FunctionRef<Presence(MemberId)> presence) {
  const std::optional<MemberId> old_leader = here_.empty() ? std::nullopt : std::optional(here_.front());
  here_.clear();
  for (const MemberId member : members) {
    const Presence now = presence(member);
    if (now == Presence::here) here_.push_back(member);
    if (now == Presence::left) left_.insert(member);
    if (here_.empty() && now != Presence::here) a_leader_went_ = true;
  }
  if (std::ranges::find(here_, me_) == here_.end()) return here_.clear();

  const bool has_new_leader = old_leader != here_.front();
  for (auto& [round, decision] : decisions_) {
    const bool is_orphaned_now = decision.teller && presence(*decision.teller) != Presence::here;
    if (is_orphaned_now) decision.teller.reset();
    if (!leads() && !decision.teller && (is_orphaned_now || has_new_leader)) {
      send_to_leader({Note::Kind::relay, round, decision.content});
    }
  }
  if (has_new_leader) {
    if (a_leader_went_) send_to_leader({Note::Kind::caught_up, 0, {}});
    for (const Note& note : std::vector(proposals_)) send_to_leader(note);
  }
  lead();
}

void Agreement::propose(Note note) {
  if (decision(note.round) != nullptr) return;
  proposals_.push_back(note);
  if (!here_.empty()) send_to_leader(std::move(note));
}

void Agreement::leave() {
  std::vector<MemberId> others = std::exchange(here_, {});
  std::erase(others, me_);
  for (const auto& [round, decision] : decisions_) {
    if (decision.teller != me_ && !others.empty())
      orders_.push_back({others, {Note::Kind::farewell, round, decision.content}});
  }
}

void Agreement::send_to_leader(Note note) {
  if (leads()) return receive(me_, std::move(note));
  orders_.push_back({{here_.front()}, std::move(note)});
}

void Agreement::receive(MemberId from, Note note) {
  const bool is_open =
      decisions_.empty() || (note.round >= decisions_.begin()->first && !decisions_.contains(note.round));
  if (note.kind == Note::Kind::caught_up) {
    caught_up_.insert(from);
  } else if (!is_open) {
    return;
  } else if (note.kind == Note::Kind::vote) {
    votes_[note.round][from] = std::move(note.content);
  } else if (note.kind == Note::Kind::urge) {
    urges_.try_emplace(note.round, std::move(note.content));
  } else if (note.kind == Note::Kind::farewell) {
    farewells_[note.round][from] = std::move(note.content);
  } else {
    learn(note.round,
          {std::move(note.content), note.kind == Note::Kind::decision ? std::optional(from) : std::nullopt});
  }
  lead();
}

// A member is at most one round behind, unless the round after that was urged, which is then the last.
void Agreement::learn(std::uint64_t round, Decision decision) {
  decisions_.emplace(round, std::move(decision));
  if (decisions_.size() > 2) decisions_.erase(decisions_.begin());
  votes_.erase(round);
  urges_.erase(round);
  farewells_.erase(round);
  std::erase_if(proposals_, [round](const Note& note) { return note.round == round; });
}

std::optional<std::string> Agreement::try_to_decide(std::uint64_t round) const {
  if (const auto cast = votes_.find(round); cast != votes_.end() && cast->second.size() >= here_.size()) {
    std::vector<std::pair<MemberId, std::string>> votes;
    for (const MemberId member : here_) {
      if (const auto vote = cast->second.find(member); vote != cast->second.end()) votes.emplace_back(*vote);
    }
    if (votes.size() == here_.size()) return judge_(votes);
  }
  const auto urge = urges_.find(round);
  const auto has_caught_up = [this](MemberId member) { return caught_up_.contains(member); };
  if (urge == urges_.end() || (a_leader_went_ && !std::ranges::all_of(here_, has_caught_up)))
    return std::nullopt;
  return urge->second;
}

// Only once nobody who is here can have heard another decision.
std::string Agreement::defer_to_leavers(std::uint64_t round, std::string own) const {
  if (const auto heard = farewells_.find(round); heard != farewells_.end()) {
    for (const auto& [member, content] : heard->second) {
      if (left_.contains(member)) return content;
    }
  }
  return own;
}

void Agreement::lead() {
  if (!leads()) return;
  const auto tell_all = [this] {
    for (auto& [round, decision] : decisions_) {
      if (decision.teller) continue;
      decision.teller = me_;
      orders_.push_back({{here_.begin() + 1, here_.end()}, {Note::Kind::decision, round, decision.content}});
    }
  };
  tell_all();
  std::set<std::uint64_t> open;
  for (const auto& [round, votes] : votes_) open.insert(round);
  for (const auto& [round, urge] : urges_) open.insert(round);
  for (const std::uint64_t round : open) {
    if (std::optional<std::string> content = try_to_decide(round))
      learn(round, {defer_to_leavers(round, std::move(*content)), std::nullopt});
    tell_all();
  }
}

const std::string* Agreement::decision(std::uint64_t round) const {
  const auto found = decisions_.find(round);
  return found == decisions_.end() ? nullptr : &found->second.content;
}

}  // namespace fanfold::detail

#include "transport/net/agreement.hpp"

#include <algorithm>

namespace fanfold::detail {

// A position's parent is that position with its last digit above zero cleared, so a subtree is a range.
Agreement::Branch Agreement::branch_of(MemberId member, const std::vector<MemberId>& members) {
  constexpr std::size_t radix = 4;
  const auto position = static_cast<std::size_t>(std::ranges::find(members, member) - members.begin());
  Branch branch{std::nullopt, {member}};
  std::size_t stride = 1;
  for (; stride < members.size() && position % (stride * radix) == 0; stride *= radix) {
    const std::size_t end = std::min(position + stride * radix, members.size());
    for (std::size_t child = position + stride; child < end; child += stride)
      branch.voters.push_back(members[child]);
  }
  if (position != 0) branch.parent = members[position - position % (stride * radix)];
  return branch;
}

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
  const bool were_all_here = std::exchange(are_all_here_, here_.size() == members.size());
  if (std::ranges::find(here_, me_) == here_.end()) {
    are_all_here_ = false;
    return here_.clear();
  }
  if (!old_leader) branch_ = branch_of(me_, members);
  if (!are_all_here_) stop_trusting_the_tree();

  const bool has_new_leader = old_leader != here_.front();
  for (auto& [round, decision] : decisions_) {
    const bool is_orphaned_now = decision.teller && presence(*decision.teller) != Presence::here;
    if (is_orphaned_now) decision.teller.reset();
    if (!leads() && !decision.teller && (is_orphaned_now || has_new_leader)) {
      send_to_leader({Note::Kind::relay, round, decision.content});
    }
  }
  if (has_new_leader && a_leader_went_) send_to_leader({Note::Kind::caught_up, 0, {}});
  if (has_new_leader || were_all_here != are_all_here_) {
    for (const Note& note : std::vector(proposals_)) offer(note);
  }
  lead();
}

void Agreement::propose(Note note) {
  if (decision(note.round) != nullptr) return;
  proposals_.push_back(note);
  if (!here_.empty()) offer(std::move(note));
}

void Agreement::bypass_the_tree() {
  if (!are_all_here_) return;
  for (const Note& note : std::vector(proposals_)) send_to_leader(note);
}

void Agreement::offer(Note note) {
  if (!are_all_here_ || note.kind == Note::Kind::urge) return send_to_leader(std::move(note));
  receive(me_, {Note::Kind::bundle, note.round, std::move(note.content)});
}

void Agreement::send_bundle(std::uint64_t round) {
  std::optional<std::string> vote = are_all_here_ ? merged(bundles_[round], branch_.voters) : std::nullopt;
  if (!vote) return;
  if (!branch_.parent) return pass_down(round, judge_.decide(here_, *vote));
  orders_.push_back({{*branch_.parent}, {Note::Kind::bundle, round, std::move(*vote)}});
}

void Agreement::pass_down(std::uint64_t round, std::string content) {
  // This member may have told a new leader that it has heard nothing.
  if (a_leader_went_ || here_.empty()) return;
  orders_.push_back(
      {{branch_.voters.begin() + 1, branch_.voters.end()}, {Note::Kind::passed_down, round, content}});
  learn(round, {std::move(content), here_.front(), leads() && branch_.voters.size() < here_.size()});
}

void Agreement::stop_trusting_the_tree() {
  for (auto& [round, decision] : decisions_) {
    if (std::exchange(decision.is_entrusted, false)) decision.teller.reset();
  }
}

void Agreement::leave() {
  stop_trusting_the_tree();
  lead();
  are_all_here_ = false;
  std::vector<MemberId> others = std::exchange(here_, {});
  std::erase(others, me_);
  for (const auto& [round, decision] : decisions_) {
    if (decision.teller != me_ && !others.empty())
      orders_.push_back({others, {Note::Kind::leave_message, round, decision.content}});
  }
}

void Agreement::send_to_leader(Note note) {
  if (leads()) return receive(me_, std::move(note));
  orders_.push_back({{here_.front()}, std::move(note)});
}

void Agreement::receive(MemberId from, Note note) {
  // A decision sent directly may overtake the one before it, which is in the tree.
  const bool is_forgotten = decisions_.size() == decisions_kept && note.round < decisions_.begin()->first;
  const bool is_open = !is_forgotten && !decisions_.contains(note.round);
  if (note.kind == Note::Kind::caught_up) {
    caught_up_.insert(from);
  } else if (!is_open) {
    if (note.kind != Note::Kind::urge && note.kind != Note::Kind::vote) return;
    stop_trusting_the_tree();
  } else if (note.kind == Note::Kind::bundle) {
    bundles_[note.round][from] = std::move(note.content);
    send_bundle(note.round);
  } else if (note.kind == Note::Kind::passed_down) {
    pass_down(note.round, std::move(note.content));
  } else if (note.kind == Note::Kind::vote) {
    votes_[note.round][from] = std::move(note.content);
  } else if (note.kind == Note::Kind::urge) {
    urges_.try_emplace(note.round, std::move(note.content));
  } else if (note.kind == Note::Kind::leave_message) {
    leave_messages_[note.round][from] = std::move(note.content);
  } else {
    learn(note.round,
          {std::move(note.content), note.kind == Note::Kind::decision ? std::optional(from) : std::nullopt});
  }
  lead();
}

void Agreement::learn(std::uint64_t round, Decision decision) {
  decisions_.emplace(round, std::move(decision));
  if (decisions_.size() > decisions_kept) decisions_.erase(decisions_.begin());
  bundles_.erase(round);
  votes_.erase(round);
  urges_.erase(round);
  leave_messages_.erase(round);
  std::erase_if(proposals_, [round](const Note& note) { return note.round == round; });
}

std::optional<std::string> Agreement::merged(const Votes& votes, const std::vector<MemberId>& voters) const {
  if (votes.size() < voters.size()) return std::nullopt;
  std::optional<std::string> all;
  for (const MemberId voter : voters) {
    const auto vote = votes.find(voter);
    if (vote == votes.end()) return std::nullopt;
    all = all ? judge_.merge(*all, vote->second) : vote->second;
  }
  return all;
}

std::optional<std::string> Agreement::try_to_decide(std::uint64_t round) const {
  if (const auto cast = votes_.find(round); cast != votes_.end()) {
    if (const std::optional<std::string> vote = merged(cast->second, here_))
      return judge_.decide(here_, *vote);
  }
  const auto urge = urges_.find(round);
  const auto has_caught_up = [this](MemberId member) { return caught_up_.contains(member); };
  if (urge == urges_.end() || (a_leader_went_ && !std::ranges::all_of(here_, has_caught_up)))
    return std::nullopt;
  return urge->second;
}

// Only once nobody who is here can have heard another decision.
std::string Agreement::defer_to_leavers(std::uint64_t round, std::string own) const {
  if (const auto heard = leave_messages_.find(round); heard != leave_messages_.end()) {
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

// Members vote through several rounds, while a seeded schedule delays notes and kills members in mid-send.
#include "engine/remote/agreement.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <numeric>
#include <random>

namespace fanfold::detail {
namespace {

class Assembly {
 public:
  static constexpr std::uint64_t rounds = 4;

  explicit Assembly(unsigned seed) : random_(seed), ids_(2 + seed % 5) {
    std::iota(ids_.begin(), ids_.end(), 0);
    for (const MemberId id : ids_) {
      // Each leader decides differently, as in drawing a token.
      seats_.push_back({Agreement(id, [id](const auto&) { return "by " + std::to_string(id); })});
      update(id);
    }
  }

  /// Returns what each survivor heard.
  std::vector<std::vector<std::string>> run() {
    while (step()) {
      if (draw(25) == 0) kill(static_cast<MemberId>(draw(ids_.size())));
    }
    std::vector<std::vector<std::string>> heard;
    for (const Seat& seat : seats_) {
      if (seat.is_alive) heard.push_back(seat.decisions);
    }
    return heard;
  }

 private:
  struct Seat {
    Agreement agreement;
    bool is_alive = true;
    bool has_proposed = false;
    std::vector<std::string> decisions;
    std::set<MemberId> known_dead;

    bool is_done() const {
      return decisions.size() == rounds || (!decisions.empty() && decisions.back().starts_with("urged"));
    }
  };
  /// Nothing stands for the sender's death.
  using Line = std::deque<std::optional<Agreement::Note>>;

  std::size_t draw(std::size_t count) { return random_() % count; }

  void update(MemberId id) {
    Seat& seat = seats_[id];
    seat.agreement.update(ids_, [&seat](MemberId other) {
      return seat.known_dead.contains(other) ? Presence::died : Presence::here;
    });
  }

  void kill(MemberId id) {
    if (!seats_[id].is_alive || std::ranges::count(seats_, true, &Seat::is_alive) == 1) return;
    seats_[id].is_alive = false;
    for (const MemberId other : ids_) {
      Line& line = lines_[{id, other}];
      line.resize(draw(line.size() + 1));
      line.emplace_back();
    }
  }

  bool propose(MemberId id) {
    Seat& seat = seats_[id];
    const std::uint64_t round = seat.decisions.size() + 1;
    if (seat.is_done()) return false;
    if (!std::exchange(seat.has_proposed, true)) {
      seat.agreement.propose({Agreement::Note::Kind::vote, round, {}});
      if (draw(30) == 0)
        seat.agreement.propose({Agreement::Note::Kind::urge, round, "urged " + std::to_string(id)});
      return true;
    }
    const std::string* decision = seat.agreement.decision(round);
    if (decision == nullptr) return false;
    seat.decisions.push_back(*decision);
    seat.has_proposed = false;
    return true;
  }

  bool deliver(MemberId from, MemberId to) {
    Line& line = lines_[{from, to}];
    if (line.empty()) return false;
    if (line.front()) {
      seats_[to].agreement.receive(from, *line.front());
    } else {
      seats_[to].known_dead.insert(from);
      update(to);
    }
    line.pop_front();
    return true;
  }

  /// Does one thing that can be done, if there is any.
  bool step() {
    std::vector<std::pair<MemberId, MemberId>> choices;
    for (const MemberId from : ids_) {
      for (const MemberId to : ids_) choices.emplace_back(from, to);
    }
    std::ranges::shuffle(choices, random_);
    for (const auto& [from, to] : choices) {
      if (!seats_[to].is_alive || !(from == to ? propose(to) : deliver(from, to))) continue;
      for (const Agreement::Order& order : seats_[to].agreement.take_orders()) {
        for (const MemberId receiver : order.to) lines_[{to, receiver}].emplace_back(order.note);
      }
      return true;
    }
    return false;
  }

  std::minstd_rand random_;
  std::vector<MemberId> ids_;
  std::vector<Seat> seats_;
  std::map<std::pair<MemberId, MemberId>, Line> lines_;
};

TEST(Agreement, SurvivorsHearTheSameInEveryRound) {
  for (unsigned seed = 1; seed <= 2000; ++seed) {
    const std::vector<std::vector<std::string>> heard = Assembly(seed).run();
    ASSERT_FALSE(heard.front().empty()) << "seed " << seed;
    ASSERT_TRUE(heard.front().size() == Assembly::rounds || heard.front().back().starts_with("urged"))
        << "seed " << seed;
    for (const std::vector<std::string>& each : heard) ASSERT_EQ(each, heard.front()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace fanfold::detail

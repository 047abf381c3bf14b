#include <numeric>

#include "sim/simulations.hpp"
#include "transport/net/agreement.hpp"

namespace fanfold::detail::sim {
namespace {

/// Members go through rounds of a real `Agreement`, and leave when they are done.
class Assembly {
 public:
  explicit Assembly(World& world)
      : world_(world), ids_(2 + world.draw(world.one_in(8) ? 23 : 9)), rounds_(1 + world.draw(6)) {
    std::iota(ids_.begin(), ids_.end(), 0);
    for (const MemberId id : ids_) seats_.push_back(&world.spawn<MemberState>(id, ids_.size()));
    const Duration latency = 100us + world.lag(20ms);
    for (MemberState* from : seats_) {
      for (MemberState* to : seats_) from->lines.emplace_back(world, *to, latency);
      world.after(world.lag(5ms), *from, [this, from] {
        from->has_started = true;
        update(*from);
        propose(*from);
      });
    }
  }

  Tale run() {
    const std::uint64_t faults = world_.draw(12);
    const std::uint64_t steps_per_fault = 2U << world_.draw(5);
    std::uint64_t struck = 0;
    while (world_.step()) {
      if (struck == faults || !world_.one_in(steps_per_fault)) continue;
      ++struck;
      strike(*world_.one_of(seats_));
    }
    check();
    return {world_.steps(), struck, World::now() - World::start};
  }

 private:
  struct MemberState : Actor {
    // Each leader decides differently, as in drawing a token.
    MemberState(MemberId its_id, std::size_t size)
        : id(its_id),
          others(size, Presence::here),
          agreement(its_id, {std::plus<>(), [its_id](const auto& /*voters*/, const auto& votes) {
                               return fmt::format("by {} from {}", its_id, votes);
                             }}) {}

    std::string vote() const { return fmt::format("<{}.{}>", id, decisions.size()); }

    MemberId id;
    std::vector<Presence> others;
    Agreement agreement;
    std::deque<Line> lines;
    std::vector<std::string> decisions;
    bool has_started = false;
    bool is_waiting = false;
    bool is_done = false;
    bool was_killed = false;
    /// Whether it left before it was done.
    bool has_quit = false;
  };

  void update(MemberState& seat) {
    if (seat.has_started) seat.agreement.update(ids_, [&seat](MemberId other) { return seat.others[other]; });
    follow(seat);
  }

  void propose(MemberState& seat) {
    const std::uint64_t round = seat.decisions.size() + 1;
    seat.is_waiting = true;
    seat.agreement.propose({Agreement::Note::Kind::vote, round, seat.vote()});
    // As when it is kept waiting.
    if (world_.one_in(8)) {
      world_.after(world_.lag(10ms), seat, [this, &seat] {
        seat.agreement.bypass_the_tree();
        follow(seat);
      });
    }
    // As when its time runs out.
    if (world_.one_in(30)) {
      world_.after(world_.lag(10ms), seat, [this, &seat, round] {
        if (seat.decisions.size() + 1 != round) return;
        seat.agreement.propose({Agreement::Note::Kind::urge, round, fmt::format("urged by {}", seat.id)});
        follow(seat);
      });
    }
    follow(seat);
  }

  void follow(MemberState& seat) {
    for (const Agreement::Order& order : seat.agreement.take_orders()) {
      for (const MemberId to : order.to) {
        seat.lines[to].send([this, from = seat.id, to, note = order.note] {
          world_.tell("{} hears from {}: kind {}, round {}, {}", to, from, static_cast<int>(note.kind),
                      note.round, note.content);
          seats_[to]->agreement.receive(from, note);
          follow(*seats_[to]);
        });
      }
    }
    const std::string* decision = seat.agreement.decision(seat.decisions.size() + 1);
    if (!seat.is_waiting || decision == nullptr) return;
    const bool is_urged = decision->starts_with("urged");
    require(is_urged || decision->find(seat.vote()) != std::string::npos, "member {} was passed over",
            seat.id);
    seat.is_waiting = false;
    seat.decisions.push_back(*decision);
    seat.is_done = is_urged || seat.decisions.size() == rounds_;
    world_.after(world_.lag(5ms), seat,
                 [this, &seat] { seat.is_done ? depart(seat, Presence::left) : propose(seat); });
  }

  void depart(MemberState& seat, Presence how) {
    if (!seat.is_alive) return;
    if (how == Presence::left) {
      seat.agreement.leave();
      follow(seat);
    }
    seat.is_alive = false;
    seat.has_quit = !seat.is_done;
    seat.was_killed = how != Presence::left || world_.one_in(4);
    world_.tell("{} departs: {}, killed: {}", seat.id, static_cast<int>(how), seat.was_killed);
    for (MemberState* other : seats_) {
      // One that is killed as it leaves has left for some, and died for the rest.
      const Presence seen = seat.was_killed && world_.one_in(2) ? Presence::died : how;
      if (seen == Presence::died) seat.lines[other->id].sever();
      seat.lines[other->id].send([this, other, id = seat.id, seen] {
        other->others[id] = seen;
        update(*other);
      });
    }
  }

  void strike(MemberState& seat) {
    const TimePoint end = World::now() + world_.lag(100ms);
    switch (world_.draw(5)) {
      case 0:
        return depart(seat, Presence::died);
      case 1:
        if (const auto leader = std::ranges::find_if(seats_, &MemberState::is_alive); leader != seats_.end())
          depart(**leader, world_.one_in(2) ? Presence::died : Presence::left);
        return;
      case 2:
        seat.frozen_until = std::max(seat.frozen_until, end);
        return;
      default:
        for (Line& line : seat.lines) {
          if (world_.one_in(2)) line.cut_until(end);
        }
    }
  }

  void check() const {
    const MemberState* first = nullptr;
    for (const MemberState* seat : seats_) {
      if (seat->was_killed || seat->has_quit) continue;
      if (first == nullptr) first = seat;
      require(seat->is_done, "member {} hangs in round {}", seat->id, seat->decisions.size() + 1);
      require(seat->decisions == first->decisions, "members {} and {} disagree", first->id, seat->id);
    }
  }

  World& world_;
  std::vector<MemberId> ids_;
  std::size_t rounds_;
  std::vector<MemberState*> seats_;
};

}  // namespace

Tale simulate_group(std::uint64_t seed, bool tells) {
  World world(seed, tells);
  return Assembly(world).run();
}

}  // namespace fanfold::detail::sim

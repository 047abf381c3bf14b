// The simulator's clock, random numbers and event queue. One thread stands in for all processes. A seed
// decides every delay and fault, so the seed replays a run exactly.
#pragma once

#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <vector>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace fanfold::detail::sim {

/// A broken promise.
struct Violation : std::logic_error {
  using std::logic_error::logic_error;
};

template <class... Parts>
void require(bool holds, fmt::format_string<const Parts&...> otherwise, const Parts&... parts) {
  if (!holds) throw Violation(fmt::format(otherwise, parts...));
}

template <class... Parts>
void say(fmt::format_string<const Parts&...> line, const Parts&... parts) {
  std::puts(fmt::format(line, parts...).c_str());
}

/// A process. The events of a dead process are dropped, and the events of a frozen process wait.
struct Actor {
  virtual ~Actor() = default;

  bool is_alive = true;
  TimePoint frozen_until;
};

class World {
 public:
  World(std::uint64_t seed, bool traces) : random_(seed), traces_(traces) { now_ = start; }

  static constexpr TimePoint start = TimePoint() + 1000s;
  static TimePoint now() { return now_; }

  // The standard distributions differ between libraries.
  std::uint64_t draw(std::uint64_t count) { return random_() % count; }
  bool one_in(std::uint64_t count) { return draw(count) == 0; }
  Duration up_to(Duration limit) { return Duration(draw(limit.count() + 1)); }
  /// A random delay of up to `limit`, and usually much less.
  Duration lag(Duration limit) { return up_to(limit / (1U << draw(8))); }
  template <class Range>
  auto& one_of(Range& range) {
    return *std::next(std::begin(range), static_cast<std::ptrdiff_t>(draw(std::size(range))));
  }

  /// Actors last as long as the world, so that pointers to dead ones stay good.
  template <class Kind, class... Arguments>
  Kind& spawn(Arguments&&... arguments) {
    return static_cast<Kind&>(
        *actors_.emplace_back(std::make_unique<Kind>(std::forward<Arguments>(arguments)...)));
  }

  void at(TimePoint time, Actor& actor, std::function<void()> action) {
    agenda_.push_back({std::max(time, now_), ++serial_, &actor, std::move(action)});
    std::ranges::push_heap(agenda_, later);
  }
  void after(Duration delay, Actor& actor, std::function<void()> action) {
    at(now_ + delay, actor, std::move(action));
  }

  /// False if nothing is left to happen.
  bool step() {
    if (agenda_.empty()) return false;
    std::ranges::pop_heap(agenda_, later);
    Entry next = std::move(agenda_.back());
    agenda_.pop_back();
    now_ = next.time;
    ++steps_;
    if (!next.actor->is_alive) return true;
    next.actor->frozen_until > now_ ? at(next.actor->frozen_until, *next.actor, std::move(next.action))
                                    : next.action();
    return true;
  }
  std::uint64_t steps() const { return steps_; }

  template <class... Parts>
  void trace(fmt::format_string<const Parts&...> line, const Parts&... parts) const {
    if (traces_) say("{:10.6f} {}", to_seconds(now_ - start), fmt::format(line, parts...));
  }

 private:
  struct Entry {
    TimePoint time;
    std::uint64_t serial;
    Actor* actor;
    std::function<void()> action;
  };
  static constexpr auto later = [](const Entry& a, const Entry& b) {
    return a.time != b.time ? a.time > b.time : a.serial > b.serial;
  };

  inline static TimePoint now_;
  std::mt19937_64 random_;
  bool traces_;
  std::vector<std::unique_ptr<Actor>> actors_;
  std::vector<Entry> agenda_;
  std::uint64_t serial_ = 0;
  std::uint64_t steps_ = 0;
};

/// A thread that sleeps until the earliest time that it has been given.
class Sleeper {
 public:
  Sleeper(World& world, Actor& owner, std::function<void()> action)
      : world_(world), owner_(owner), action_(std::move(action)) {}

  void wake_by(TimePoint time) {
    if (time >= due_) return;
    due_ = time;
    world_.at(time, owner_, [this, call = ++calls_] {
      if (call != calls_) return;
      due_ = TimePoint::max();
      action_();
    });
  }
  void wake_soon() { wake_by(World::now() + world_.lag(500us)); }

 private:
  World& world_;
  Actor& owner_;
  std::function<void()> action_;
  TimePoint due_ = TimePoint::max();
  std::uint64_t calls_ = 0;
};

/// One direction of a connection: late, but in order.
class Line {
 public:
  Line(World& world, Actor& receiver, Duration latency)
      : world_(world), receiver_(receiver), latency_(latency) {}

  void send(std::function<void()> arrival) {
    under_way_.push_back(std::move(arrival));
    world_.after(world_.lag(latency_), receiver_, [this] { deliver(); });
  }
  void cut_until(TimePoint time) { cut_until_ = std::max(cut_until_, time); }
  /// The sender is gone, and with it some of the last that it sent.
  void sever() {
    under_way_.resize(world_.draw(under_way_.size() + 1));
    cut_until_ = {};
  }

 private:
  void deliver() {
    if (World::now() < cut_until_) return world_.at(cut_until_, receiver_, [this] { deliver(); });
    if (under_way_.empty()) return;
    const std::function<void()> arrival = std::move(under_way_.front());
    under_way_.pop_front();
    arrival();
  }

  World& world_;
  Actor& receiver_;
  Duration latency_;
  std::deque<std::function<void()>> under_way_;
  TimePoint cut_until_;
};

/// The totals of one seed's run.
struct Summary {
  std::uint64_t steps = 0;
  std::uint64_t faults = 0;
  Duration time{};

  bool operator==(const Summary&) const = default;
};

}  // namespace fanfold::detail::sim

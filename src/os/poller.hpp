// The parts of a single-threaded event loop: one round of `poll`, and a timer for peers' silence.
#pragma once

#include <poll.h>

#include <set>
#include <vector>

#include "base/clock.hpp"
#include "base/fd.hpp"

namespace fanfold::detail {

/// One round of an event loop. Each component registers its descriptors, the loop calls `wait`, and each
/// component then asks which are ready.
class Poller {
 public:
  explicit Poller(Duration limit) : limit_(limit) {}

  void watch(int descriptor, short events = POLLIN) { watched_.push_back({descriptor, events, 0}); }
  void wake_within(Duration limit) { limit_ = std::min(limit_, limit); }

  void wait() {
    if (::poll(watched_.data(), watched_.size(), milliseconds_until(Clock::now() + limit_)) < 0 &&
        errno != EINTR)
      throw_errno("wait for processes");
    for (const pollfd& entry : watched_) {
      if (entry.revents != 0) ready_.insert(entry.fd);
    }
  }

  bool is_ready(int descriptor) const { return ready_.contains(descriptor); }

 private:
  Duration limit_;
  std::vector<pollfd> watched_;
  std::set<int> ready_;
};

/// Measures the time in which this process was running. A longer gap between two readings, as after Ctrl-Z,
/// counts as `longest_step`. A process that was paused could receive nothing, and so must not conclude that
/// its peers were silent.
class Stopwatch {
 public:
  /// The longest that a running process may leave between two readings.
  static constexpr Duration longest_step = 250ms;

  Duration read() {
    const TimePoint now = Clock::now();
    return elapsed_ += std::min(now - std::exchange(last_, now), longest_step);
  }
  void reset() { *this = {}; }

 private:
  TimePoint last_ = Clock::now();
  Duration elapsed_{};
};

}  // namespace fanfold::detail

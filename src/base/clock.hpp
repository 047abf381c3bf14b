// The monotonic clock that Fanfold uses everywhere, and conversions of durations.
#pragma once

#include <algorithm>
#include <chrono>

namespace fanfold::detail {

/// Stands still while the machine sleeps.
using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using TimePoint = Clock::time_point;

using std::chrono_literals::operator""s;   // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""ms;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""us;  // NOLINT(misc-unused-using-decls)

/// For code that the simulator drives with a clock of its own.
using ReadClock = TimePoint (*)();
inline TimePoint real_time() { return Clock::now(); }

inline double to_seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

/// Capped at some 30 years, so that infinity is a usable limit and no deadline overflows.
inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(std::clamp(seconds, 0.0, 1e9)));
}

/// Rounded up, as `poll` and `epoll_wait` take it.
inline int milliseconds_until(TimePoint deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return static_cast<int>(std::clamp<decltype(+left)>(left, 0, 3'600'000));
}

}  // namespace fanfold::detail

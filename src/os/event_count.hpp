#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>

#include "base/clock.hpp"

namespace fanfold::detail {

/// Wakes sleeping threads, also of another process, and costs one load while none sleeps.
///
/// A sleeper arms the bell and then looks for news; a bringer of news writes it and then rings. With
/// sequentially consistent order on both sides, one of them sees the other.
class EventCount {
 public:
  std::uint32_t arm() { return word_.fetch_or(1) | 1U; }

  /// Returns whether a signal ended the sleep.
  bool sleep(std::uint32_t armed, Duration limit) {
    const auto nanoseconds = std::chrono::nanoseconds(limit).count();
    const timespec span{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    return ::syscall(SYS_futex, &word_, FUTEX_WAIT, armed, &span) != 0 && errno == EINTR;
  }

  bool has_rung(std::uint32_t armed) const { return word_ != armed; }

  void ring() {
    std::uint32_t word = word_.load();
    if ((word & 1U) != 0 && word_.compare_exchange_strong(word, word + 1)) {
      ::syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX);
    }
  }

 private:
  /// Odd while armed.
  std::atomic<std::uint32_t> word_;
};

}  // namespace fanfold::detail

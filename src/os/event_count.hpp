// An event count: a futex on which threads, also of different processes, wait for a condition without a
// mutex.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>

#include "base/clock.hpp"

namespace fanfold::detail {

/// A waiter calls `arm`, checks its condition, and then calls `sleep`. A notifier makes the condition true
/// and then calls `notify`, which costs one load if nobody is armed.
///
/// No wake-up is lost. Both sides use sequentially consistent order, so either the waiter sees the condition,
/// or the notifier sees the armed bit and changes the word, which makes `sleep` return.
class EventCount {
 public:
  std::uint32_t arm() { return word_.fetch_or(1) | 1U; }

  /// Returns whether a signal ended the sleep.
  bool sleep(std::uint32_t armed, Duration limit) {
    const auto nanoseconds = std::chrono::nanoseconds(limit).count();
    const timespec span{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    return ::syscall(SYS_futex, &word_, FUTEX_WAIT, armed, &span) != 0 && errno == EINTR;
  }

  bool was_notified(std::uint32_t armed) const { return word_ != armed; }

  void notify() {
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

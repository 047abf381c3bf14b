#include "pool/inbox.hpp"

namespace fanfold::detail {

void Inbox::put(Outcome outcome, std::size_t bytes, std::size_t files) {
  {
    const std::lock_guard lock(mutex_);
    outcomes_.push_back(std::move(outcome));
    bytes_ += bytes + sizeof(Outcome);
    files_ += files;
  }
  arrival_.notify_one();
}

std::deque<Outcome> Inbox::take(TimePoint deadline) {
  std::unique_lock lock(mutex_);
  arrival_.wait_until(lock, deadline, [this] { return woken_ || !outcomes_.empty(); });
  woken_ = false;
  bytes_ = files_ = 0;
  return std::exchange(outcomes_, {});
}

std::deque<Outcome> Inbox::take_at_once() {
  const std::lock_guard lock(mutex_);
  bytes_ = files_ = 0;
  return std::exchange(outcomes_, {});
}

void Inbox::wake() {
  {
    const std::lock_guard lock(mutex_);
    woken_ = true;
  }
  arrival_.notify_all();
}

bool Inbox::is_full() {
  const std::lock_guard lock(mutex_);
  return bytes_ > (16U << 20U) || files_ > 8;
}

}  // namespace fanfold::detail

// Frees shared memory whose last holder has died.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

namespace fanfold::detail {

/// Shared memory that this member has released while other members still held it. The last holder normally
/// frees the memory, but may die first. So this member tries again after each departure.
class DeferredFreeList {
 public:
  /// Frees the memory if nobody holds it, and returns whether it is free.
  using Attempt = std::function<bool()>;

  /// Sweeps whenever the list has doubled, which keeps it short at a constant cost for each entry.
  void add(Attempt attempt) {
    const std::lock_guard lock(mutex_);
    if (attempts_.size() >= 2 * kept_ + 16) try_all();
    attempts_.push_back(std::move(attempt));
  }

  void sweep() {
    const std::lock_guard lock(mutex_);
    try_all();
  }

 private:
  void try_all() {
    std::erase_if(attempts_, [](const Attempt& attempt) { return attempt(); });
    kept_ = attempts_.size();
  }

  std::mutex mutex_;
  std::vector<Attempt> attempts_;
  std::size_t kept_ = 0;
};

}  // namespace fanfold::detail

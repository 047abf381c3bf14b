#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>

#include "pool/local/dispatcher.hpp"

namespace fanfold::detail {

/// A page that a runner shares with its coordinator and fork server. It tells what the runner is on even
/// after its death, and lets tasks be taken back without its help.
class ControlBlock {
 public:
  void begin(BatchNumber batch, Index size) { claims_of(batch).store(size << 32U); }

  /// Whether the runner may start the batch's next task.
  bool claim(BatchNumber batch) {
    const std::uint64_t claims = claims_of(batch).fetch_add(1, std::memory_order_relaxed);
    return claimed_of(claims) < size_of(claims);
  }

  struct Extent {
    Index started;
    Index size;
  };
  Extent extent(BatchNumber batch) { return extent_of(claims_of(batch).load()); }

  /// Does a `Dispatcher::Recall`.
  Extent cut(BatchNumber batch, Index keep, bool half) {
    std::uint64_t claims = claims_of(batch).load();
    while (true) {
      const auto [started, size] = extent_of(claims);
      const Index kept = std::min(size, std::max(keep, started + (half ? (size - started) / 2 : 0)));
      if (claims_of(batch).compare_exchange_weak(claims, kept << 32U | claimed_of(claims)))
        return {started, kept};
    }
  }

  void mark(TaskCursor cursor) {
    const std::uint64_t packed = std::uint64_t{cursor.batch} << 32U | cursor.offset << 2U;
    mark_.store(packed | static_cast<std::uint64_t>(cursor.phase), std::memory_order_relaxed);
  }
  TaskCursor task_cursor() const {
    const std::uint64_t mark = mark_.load();
    return {static_cast<TaskCursor::Phase>(mark & 3U), static_cast<BatchNumber>(mark >> 32U),
            static_cast<std::uint32_t>(mark) >> 2U};
  }

  /// The runner, which leads a process group.
  std::atomic<pid_t> process;
  /// The group of a command that it is running.
  std::atomic<pid_t> task_group;

 private:
  // A batch's size and claims share a word, so that a claim and a cut cannot cross.
  static Index size_of(std::uint64_t claims) { return claims >> 32U; }
  static Index claimed_of(std::uint64_t claims) { return claims & 0xFFFFFFFFU; }
  static Extent extent_of(std::uint64_t claims) {
    return {std::min(claimed_of(claims), size_of(claims)), size_of(claims)};
  }
  std::atomic<std::uint64_t>& claims_of(BatchNumber batch) { return claims_[batch % claims_.size()]; }

  std::array<std::atomic<std::uint64_t>, Dispatcher::max_batches_per_runner> claims_;
  std::atomic<std::uint64_t> mark_;
};

}  // namespace fanfold::detail

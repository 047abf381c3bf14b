// The queue that carries a job's outcomes from the pool to the thread that consumes them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "pool/protocol.hpp"

namespace fanfold::detail {

/// The last outcome of a job.
struct Ended {
  bool halted = false;
  /// Why the pool broke, if it did.
  std::optional<std::string> breakage;
};

struct Outcome {
  JobId job = 0;
  std::variant<Results, FoldNode, protocol::Failed, protocol::SideResult, Ended> content;
  /// The `WorkerReport::id` of the runner or host that sent the outcome.
  std::uint64_t worker = 0;
};

class Inbox {
 public:
  /// `bytes` and `files` are the memory and the descriptors that the outcome holds. They count for `is_full`.
  void put(Outcome outcome, std::size_t bytes = 0, std::size_t files = 0);
  /// Takes all outcomes. If there is none, it first waits for an outcome, a `wake` or the deadline.
  std::deque<Outcome> take(TimePoint deadline);
  std::deque<Outcome> take_at_once();
  void wake();
  /// Whether so much is waiting that a job should pause.
  bool is_full();

 private:
  std::mutex mutex_;
  std::condition_variable arrival_;
  std::deque<Outcome> outcomes_;
  std::size_t bytes_ = 0;
  std::size_t files_ = 0;
  bool woken_ = false;
};

}  // namespace fanfold::detail

#pragma once

#include <atomic>
#include <functional>

#include "map/hosts/outfitter.hpp"
#include "map/hosts/steward.hpp"
#include "map/local_pool.hpp"

namespace fanfold::detail {

/// What a host brings to a pool.
struct Site {
  /// This host's counterpart of the coordinator's keeper. Throws `InvalidInput` if it has none.
  std::function<ExecutedKeeper(const ExecutedKeeper&)> find_keeper;
  /// Overrides the pool's number of workers per host.
  std::optional<unsigned> workers;
  /// As in `PoolSpec`.
  bool is_away = true;
};

/// Serves one pool on one host, from a thread of its own: it starts a `LocalPool`, fetches code and files,
/// and leaves the rest to a `Steward`.
class Agent {
 public:
  /// `reply` takes a frame to the coordinator.
  Agent(PoolNumber pool, PoolTerms terms, Site site, std::function<void(Packet)> reply);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  /// Kills the tasks that are running.
  ~Agent();

  void take(Packet frame);
  /// Returns the tasks that have not started, and ends once the rest are reported.
  void retire();
  bool has_ended() const { return has_ended_; }

  struct Fault {
    /// `unfit` or `broken`.
    FrameKind kind;
    std::string reason;
  };
  /// After the end.
  const std::optional<Fault>& fault() const { return fault_; }

 private:
  void live(PoolTerms terms);
  PoolSpec pool_spec(PoolTerms terms) const;
  void serve(LocalPool& pool);
  void stay_in_touch(Steward& steward, TimePoint deadline);
  std::optional<std::vector<Blob>> fetch(Steward& steward, const std::vector<Cutting>& cuttings);
  std::deque<Packet> take_frames();
  void obey(LocalPool& pool, Steward& steward, Packet frame);

  const PoolNumber pool_;
  const Site site_;
  const std::function<void(Packet)> reply_;
  /// Wakes the thread for frames too.
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();

  std::mutex mutex_;
  std::deque<Packet> frames_;
  /// The answer to a `want`, which overtakes the other frames.
  std::optional<Packet> cuttings_;
  std::atomic<bool> is_closing_{false};
  std::atomic<bool> is_retiring_{false};
  std::atomic<bool> has_ended_{false};

  // The thread's own.
  std::unique_ptr<Outfitter> outfitter_;
  std::optional<Fault> fault_;
  std::thread thread_;
};

}  // namespace fanfold::detail

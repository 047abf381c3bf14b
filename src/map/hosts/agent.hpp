#pragma once

#include <atomic>
#include <functional>

#include "map/hosts/consignment.hpp"
#include "map/hosts/frames.hpp"
#include "map/hosts/outfitter.hpp"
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

/// Serves one pool on one host, from a thread of its own: it is a client of a `LocalPool`, which it feeds
/// from the coordinator's frames.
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
  struct Job {
    JobSpec spec;
    Consignment consignment;
    /// In the local pool. None before the first tasks, and after it has stopped or halted there.
    std::optional<JobId> local;
    /// Whether it ended while its files were on their way.
    bool is_void = false;
  };

  void live(PoolTerms terms);
  PoolSpec pool_spec(PoolTerms terms) const;
  void serve(LocalPool& pool);
  /// Reports on its jobs, and returns whether any has tasks.
  bool tend(LocalPool& pool);
  std::optional<std::vector<Blob>> fetch(LocalPool& pool, const std::vector<Cutting>& cuttings);
  std::deque<Packet> take_frames();
  void obey(LocalPool& pool, Packet frame);
  void stock(LocalPool& pool, PacketReader& in);
  void open(LocalPool& pool, JobId id, PacketReader& in);
  void assign(LocalPool& pool, JobId id, PacketReader& in, std::size_t bytes);
  void collect(LocalPool& pool, std::deque<Outcome> outcomes);
  static void give_back(LocalPool& pool, Job& job, Index most);
  void report(JobId id, Job& job);
  void send(PacketWriter frame);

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
  std::map<JobId, Job> jobs_;
  std::map<JobId, JobId> jobs_by_local_id_;
  std::unique_ptr<Outfitter> outfitter_;
  ItemBlock block_;
  bool has_retired_ = false;
  bool owes_pulse_ = false;
  TimePoint next_pulse_;
  std::optional<Fault> fault_;
  std::thread thread_;
};

}  // namespace fanfold::detail

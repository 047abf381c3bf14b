#pragma once

#include <functional>

#include "pool/cluster/agent_job.hpp"
#include "pool/cluster/frames.hpp"
#include "pool/local/local_scheduler.hpp"

namespace fanfold::detail {

/// An agent's decisions: it turns the coordinator's frames into work for the host's runners, and their
/// outcomes into reports. It has no thread, and never waits.
class AgentCore {
 public:
  struct Dependencies {
    /// The scheduler of this host's runners, and a function that runs a call under that scheduler's lock.
    LocalScheduler& scheduler;
    std::function<void(FunctionRef<void()>)> with_lock;
    /// For the outcomes that `collect` wants.
    std::shared_ptr<Inbox> inbox;
    /// As `StagingClient::prepare`. It may call `collect`, `send_reports` and `send` meanwhile.
    std::function<bool(StagingSpec&)> prepare;
    std::function<void(Packet)> reply;
    ReadClock now;
  };

  /// Tells the coordinator that the host is ready.
  AgentCore(PoolNumber pool, Dependencies dependencies);

  /// Any frame about a job.
  void handle_frame(Packet frame);
  void collect(std::deque<Outcome> outcomes);
  /// From now on it returns the tasks that have not started. Repeatable.
  void retire();
  /// Makes `send_reports` give a sign of life even if it has no job.
  void owe_heartbeat() { owes_heartbeat_ = true; }
  /// Reports on its jobs. To be called after each of the above, and within `timeout` in any case.
  void send_reports();
  void send(PacketWriter frame);

  Duration timeout() const;
  bool has_ended() const { return has_retired_ && !is_busy_; }

 private:
  struct ServedJob {
    JobSpec spec;
    AgentJob agent_job;
    /// In the workshop. None before the first tasks, and after it has stopped or halted there.
    std::optional<JobId> local;
    /// Whether it ended while its files were on their way.
    bool ended_early = false;
  };

  void open(JobId id, PacketReader& in);
  void assign(JobId id, PacketReader& in, std::size_t bytes);
  void give_back(ServedJob& job, Index max_count);
  void report(JobId id, ServedJob& job);

  const PoolNumber pool_;
  const Dependencies dependencies_;
  LocalScheduler& scheduler_ = dependencies_.scheduler;
  std::map<JobId, ServedJob> jobs_;
  std::map<JobId, JobId> jobs_by_local_id_;
  ItemBlock block_;
  bool is_busy_ = false;
  bool has_retired_ = false;
  bool owes_heartbeat_ = false;
  TimePoint next_heartbeat_;
};

}  // namespace fanfold::detail

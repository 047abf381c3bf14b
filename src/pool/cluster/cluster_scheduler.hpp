#pragma once

#include "pool/cluster/gateway.hpp"
#include "pool/cluster/staging_server.hpp"
#include "pool/coordinator.hpp"
#include "pool/item_store.hpp"

namespace fanfold::detail {

/// Joins the `HostDispatcher` to the world, as `LocalScheduler` does one level down. It is not thread-safe
/// and never waits. It throws `PoolBroken` when no host is left and none can come.
class ClusterScheduler {
 public:
  ClusterScheduler(AgentConfig config, Gateway::Plan plan, ReadClock now, LogSink log_sink = {});

  std::vector<WorkerReport> report_workers() const;
  void share_code(const SharedBlobs& code);
  void share_data(const SharedBlobs& changes);
  JobId open(JobSpec spec);
  void push(JobId job, Range range, const ItemBlock& block, Index first, FlushPolicy flush_policy);
  ItemDemand item_demand(JobId job, std::size_t ahead_bytes) const;
  bool withdraw(JobId job, Index index);
  HostDispatcher& dispatcher() { return dispatcher_; }
  bool has_jobs() const { return !jobs_.empty(); }

  void hear(HostEventQueue::HostEvent news);
  /// Carries out the dispatcher's orders, and returns when it is next needed.
  TimePoint tend();
  /// Ends every job with this breakage, and dismisses the hosts.
  void abandon(const std::string& reason);

  struct Output {
    std::vector<std::pair<HostId, Packet>> frames;
    std::vector<std::string> warnings;
  };
  Output take_output() { return std::exchange(output_, {}); }

 private:
  struct Job {
    Packet introduction;
    ItemStore items;
    std::shared_ptr<Inbox> inbox;
    bool bounded = false;
  };

  void handle(const HostEventQueue::HostJoined& joined);
  void handle(HostEventQueue::HostMessage& message);
  void handle(const HostEventQueue::HostLeft& left);
  void handle(const HostEventQueue::Outage& outage);
  void handle(const HostEventQueue::Isolated& isolated);
  void handle_fault(HostId host, FrameKind kind, const std::string& reason);
  void handle_report(HostId host, PacketReader& in, std::size_t bytes, std::size_t files);
  void handle_want(HostId host, PacketReader& in);
  void offer(HostId host, const SharedBlobs& code);
  void send_blobs(HostId host, const SharedBlobs& contents);
  void drop_host(HostId host, const std::optional<std::string>& how);
  void deliver(Outcome outcome, Range settled, std::size_t bytes = 0, std::size_t files = 0);

  void obey(const HostDispatcher::Assign& order);
  void obey(const HostDispatcher::Recall& order);
  void obey(const HostDispatcher::Stop& order);
  void obey(Dispatcher::GiveUp& order);
  void obey(const HostDispatcher::End& order);
  template <class... Fields>
  void send(HostId host, FrameKind kind, const Fields&... fields) {
    output_.frames.emplace_back(host, start_frame(plan_.pool, kind, fields...).finish());
  }

  AgentConfig config_;
  Gateway::Plan plan_;
  ReadClock now_;
  LogSink log_sink_;
  HostDispatcher dispatcher_;
  StagingServer staging_server_;
  SharedBlobs shared_;
  std::unordered_map<JobId, Job> jobs_;
  JobId last_job_ = 0;
  /// The names of those that serve the pool, or are starting to.
  std::map<HostId, std::string> hosts_;
  /// Those that cost tasks since another host last settled one.
  unsigned fruitless_outages_ = 0;
  /// While the last host to have come was unfit: why, and when the pool will give up waiting for another.
  std::optional<std::pair<std::string, TimePoint>> refusal_;
  TimePoint next_tick_;
  Output output_;
};

}  // namespace fanfold::detail

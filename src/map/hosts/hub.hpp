#pragma once

#include "map/hosts/agent.hpp"
#include "map/hosts/host_board.hpp"

namespace fanfold::detail {

/// A pool across hosts: the `HostBoard` with its lock and its thread. Only that thread sends, and it holds no
/// lock meanwhile.
class Hub final : public PoolService {
 public:
  Hub(const PoolTerms& terms, std::unique_ptr<Gateway> gateway, std::shared_ptr<HostMail> mail,
      LogSink log_sink);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub() override { Hub::close(); }

  unsigned workers() override { return workers_; }
  std::vector<WorkerReport> report_workers() override;
  void stock(const Stock& code) override;
  void share(const Stock& changes) override;
  JobId open(JobSpec spec) override;
  void push(JobId job, Range range, const ItemBlock& block, Index first, Haste haste) override;
  Appetite wait_for_appetite(JobId job, std::size_t ahead_bytes, TimePoint deadline) override;
  void complete(JobId job) override;
  void resume(JobId job) override;
  void stop(JobId job, Coordinator::Running running) override;
  bool withdraw(JobId job, Index index) override;
  bool has_started(JobId job, Index index) override;
  bool wait_until_idle(TimePoint deadline) override;
  void close() override;

 private:
  template <class Change>
  void apply(Change change);
  template <class Change>
  void request(Change change);
  void break_down(const std::string& reason);
  void serve();
  void send(HostBoard::Output output);

  const std::shared_ptr<HostMail> mail_;
  std::unique_ptr<Gateway> gateway_;
  std::unique_ptr<Agent> own_agent_;
  std::atomic<unsigned> workers_;

  std::mutex mutex_;
  std::condition_variable changed_;
  HostBoard board_;
  std::optional<std::string> breakage_;
  std::mutex closing_;
  std::thread thread_;
};

}  // namespace fanfold::detail

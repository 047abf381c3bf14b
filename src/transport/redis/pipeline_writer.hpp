// Sends a member's commands to Redis asynchronously, in pipelined batches.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>

#include "base/deadline.hpp"
#include "transport/redis/connection.hpp"

namespace fanfold::detail {

/// Sends commands in order from a thread of its own, so that posting never blocks. Each command must be safe
/// to repeat. After the first failure, nothing more is sent. Any thread may call.
class PipelineWriter {
 public:
  explicit PipelineWriter(Server& server);
  PipelineWriter(const PipelineWriter&) = delete;
  PipelineWriter& operator=(const PipelineWriter&) = delete;
  ~PipelineWriter();

  /// `report` is called at most once, on the writer's thread.
  void on_failure(std::function<void(const std::string&)> report);
  /// As if a command had failed.
  void fail(const std::string& reason);
  /// Ends the thread and the connection. Repeatable.
  void stop();

  void post(Command command);
  /// Nothing at the deadline. Throws `EngineLost`.
  std::optional<Reply> call(Command command, Deadline& deadline);
  Reply call(Command command);
  /// Waits for all that was posted before. Throws `EngineLost`.
  bool await_delivery(Deadline& deadline);
  /// The same, for as long as something is delivered within each `timeout`.
  void finish(const Deadline& timeout);

 private:
  void run();
  void wake_thread();
  bool await(std::unique_lock<std::mutex>& lock, std::uint64_t count, Deadline& deadline);

  Server& server_;
  Fd stop_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_delivered_;
  std::deque<std::pair<Command, std::shared_ptr<Reply>>> queue_;
  /// Set while the thread idles after a batch, and every queued command has been sent ahead. `post` then
  /// writes to this connection itself and wakes no thread. The replies are read when the idle period ends.
  Connection* lent_ = nullptr;
  std::uint64_t posted_ = 0;
  std::uint64_t delivered_ = 0;
  std::optional<std::string> failure_;
  std::function<void(const std::string&)> report_;
  std::thread thread_;
};

}  // namespace fanfold::detail

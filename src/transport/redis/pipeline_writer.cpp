#include "transport/redis/pipeline_writer.hpp"

#include <sys/eventfd.h>

#include <limits>

#include "os/process.hpp"

namespace fanfold::detail {
namespace {

// What may have to be sent again after a broken connection.
constexpr std::size_t max_batch_bytes = 8U << 20U;
constexpr std::size_t max_batch_commands = 1024;
// What is sent ahead must fit into one batch.
constexpr std::size_t max_sent_ahead = 128;
constexpr Duration idle_period = 10ms;

}  // namespace

PipelineWriter::PipelineWriter(Server& server)
    : server_(server), stop_(make_eventfd()), thread_(start_thread("ff-redis-writer", [this] { run(); })) {}

PipelineWriter::~PipelineWriter() { stop(); }

void PipelineWriter::stop() {
  fail("a call was cut short, since this member had left the group");
  if (thread_.joinable()) thread_.join();
}

void PipelineWriter::on_failure(std::function<void(const std::string&)> report) {
  const std::lock_guard lock(mutex_);
  report_ = std::move(report);
}

void PipelineWriter::fail(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = reason;
  queue_.clear();
  ::eventfd_write(stop_.get(), 1);
  wake_thread();
  has_delivered_.notify_all();
}

void PipelineWriter::post(Command command) {
  std::unique_lock lock(mutex_);
  if (failure_) return;
  queue_.emplace_back(std::move(command), nullptr);
  ++posted_;
  const Command& last = queue_.back().first;
  if (lent_ != nullptr && queue_.size() <= max_sent_ahead && !last.waits_for_earlier() &&
      lent_->send_ahead(last))
    return;
  lent_ = nullptr;
  lock.unlock();
  has_work_.notify_one();
}

void PipelineWriter::wake_thread() {
  lent_ = nullptr;
  has_work_.notify_one();
}

bool PipelineWriter::await(std::unique_lock<std::mutex>& lock, std::uint64_t count, Deadline& deadline) {
  while (delivered_ < count) {
    if (failure_) throw EngineLost(*failure_);
    wake_thread();
    lock.unlock();
    const Duration limit = deadline.next_sleep();
    lock.lock();
    if (limit == Duration::zero()) return false;
    has_delivered_.wait_for(lock, limit, [&] { return delivered_ >= count || failure_; });
  }
  return true;
}

std::optional<Reply> PipelineWriter::call(Command command, Deadline& deadline) {
  const auto reply = std::make_shared<Reply>();
  std::unique_lock lock(mutex_);
  if (failure_) throw EngineLost(*failure_);
  queue_.emplace_back(std::move(command), reply);
  return await(lock, ++posted_, deadline) ? std::optional(*reply) : std::nullopt;
}

Reply PipelineWriter::call(Command command) {
  Deadline none(std::numeric_limits<double>::infinity());
  return call(std::move(command), none).value();
}

bool PipelineWriter::await_delivery(Deadline& deadline) {
  std::unique_lock lock(mutex_);
  return await(lock, posted_, deadline);
}

void PipelineWriter::finish(const Deadline& timeout) {
  std::unique_lock lock(mutex_);
  for (const std::uint64_t all = posted_; delivered_ < all;) {
    Deadline deadline = timeout;
    if (!await(lock, delivered_ + 1, deadline)) return;
  }
}

void PipelineWriter::run() {
  Connection connection(server_, stop_.get());
  std::unique_lock lock(mutex_);
  for (;;) {
    has_work_.wait(lock, [this] { return !queue_.empty() || failure_; });
    if (failure_) return;
    std::vector<Command> batch;
    std::vector<std::shared_ptr<Reply>> wanted;
    for (std::size_t bytes = 0;
         !queue_.empty() && bytes < max_batch_bytes && batch.size() < max_batch_commands;
         queue_.pop_front()) {
      if (!batch.empty() && queue_.front().first.waits_for_earlier()) break;
      bytes += batch.emplace_back(std::move(queue_.front().first)).size();
      wanted.push_back(std::move(queue_.front().second));
    }
    lock.unlock();
    std::vector<Reply> replies;
    try {
      replies = connection.exchange(batch);
    } catch (const std::exception& error) {
      lock.lock();
      const auto report = failure_ ? nullptr : report_;
      lock.unlock();
      if (report) report(error.what());
      return fail(error.what());
    }
    batch.clear();
    lock.lock();
    for (std::size_t at = 0; at < replies.size(); ++at) {
      if (wanted[at]) *wanted[at] = std::move(replies[at]);
    }
    delivered_ += replies.size();
    has_delivered_.notify_all();
    if (!queue_.empty() || failure_) continue;
    lent_ = &connection;
    has_work_.wait_for(lock, idle_period, [this] { return lent_ == nullptr; });
    lent_ = nullptr;
  }
}

}  // namespace fanfold::detail

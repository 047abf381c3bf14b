#include "launch/output.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/text.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t full_backlog = 256U << 10U;
constexpr std::size_t overload_backlog = 64U << 20U;
constexpr std::size_t remembered_error_bytes = 4096;
constexpr Duration tick = 25ms;

bool are_same_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  return ::fstat(first, &one) == 0 && ::fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

/// Writes all of `content`, blocking if necessary. Returns an errno, or 0.
int write_waiting(int descriptor, std::string_view content) {
  while (!content.empty()) {
    const ssize_t written = ::write(descriptor, content.data(), content.size());
    if (written >= 0) {
      content.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // another process has made the stream non-blocking
      pollfd writable{descriptor, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

/// Text that is queued for a writer thread. A thread is needed because a write to a terminal or a regular
/// file can block whatever `poll` says.
struct OutputQueue {
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  bool is_closed = false;
  /// The number of bytes that are queued or being written.
  std::atomic<std::size_t> backlog{0};
  std::atomic<int> error{0};

  void write_until_closed(int descriptor, int progress) {
    for (std::string batch;; batch.clear()) {
      {
        std::unique_lock lock(mutex);
        changed.wait(lock, [this] { return is_closed || !waiting.empty(); });
        if (is_closed) return;
        batch.swap(waiting);
      }
      if (error == 0) error = write_waiting(descriptor, batch);
      backlog -= batch.size();
      ::eventfd_write(progress, 1);
    }
  }
};

class Output::Sink {
 public:
  Sink(int descriptor, std::string_view name, const std::shared_ptr<Fd>& progress)
      : lines(::isatty(descriptor) != 0 ? 500ms : 2s), name_(name) {
    // The thread is detached, since a reader that never reads would keep it from being joined.
    start_thread("ff-output", [queue = queue_, descriptor, progress] {
      queue->write_until_closed(descriptor, progress->get());
    }).detach();
  }
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  ~Sink() {
    const std::lock_guard lock(queue_->mutex);
    queue_->is_closed = true;
    queue_->changed.notify_one();
  }

  void send_merged() {
    const std::string merged = lines.take();
    if (merged.empty()) return;
    queue_->backlog += merged.size();
    const std::lock_guard lock(queue_->mutex);
    queue_->waiting += merged;
    queue_->changed.notify_one();
  }

  std::size_t backlog() const { return queue_->backlog; }
  std::optional<Fault> fault() const {
    return queue_->error == 0 ? std::nullopt : std::optional(Fault{queue_->error, name_});
  }

  LineMerger lines;
  /// Whether the pipes were left unread in the last poll.
  bool is_full = false;

 private:
  std::string_view name_;
  std::shared_ptr<OutputQueue> queue_ = std::make_shared<OutputQueue>();
};

Output::Output(const std::optional<std::string>& log_file) : progress_(std::make_shared<Fd>(make_eventfd())) {
  if (log_file) {
    log_ = checked_fd(::open(log_file->c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666),
                      fmt::format("write the log {}", excerpt(*log_file, 200)));
  }
  sinks_.push_back(std::make_unique<Sink>(STDOUT_FILENO, "standard output", progress_));
  if (are_same_file(STDOUT_FILENO, STDERR_FILENO)) return;
  sinks_.push_back(std::make_unique<Sink>(STDERR_FILENO, "standard error", progress_));
}

Output::~Output() = default;

Output::ProcessId Output::open_feed(const std::string& tag) {
  const ProcessId id = next_id_++;
  last_errors_.emplace(id, "");
  for (const bool is_errors : {false, true}) writers_[{id, is_errors}] = sink_for(is_errors).lines.open(tag);
  return id;
}

Output::Attachment Output::attach(const std::string& tag) {
  const ProcessId id = open_feed(tag);
  Fd output = readers_[{id, false}].open();
  return {id, std::move(output), readers_[{id, true}].open()};
}

void Output::take(StreamId stream, std::string_view content) {
  const auto [id, is_errors] = stream;
  const auto writer = writers_.find(stream);
  if (writer == writers_.end()) return;
  LineMerger& lines = sink_for(is_errors).lines;
  if (content.empty()) {
    lines.close(writer->second);
    writers_.erase(writer);
    return;
  }
  lines.add(writer->second, content);
  if (const auto last = last_errors_.find(id); is_errors && last != last_errors_.end()) {
    std::string& kept = last->second;
    kept += content.substr(content.size() - std::min(content.size(), remembered_error_bytes));
    kept.erase(0, kept.size() - std::min(kept.size(), remembered_error_bytes));
  }
}

void Output::feed(ProcessId id, bool is_errors, std::string_view content) {
  take({id, is_errors}, content);
  sink_for(is_errors).send_merged();
}

bool Output::has_room(ProcessId id, bool is_errors) const {
  const Sink& sink = sink_for(is_errors);
  const auto writer = writers_.find({id, is_errors});
  return writer == writers_.end() || (!sink.is_full && sink.lines.has_room_for(writer->second));
}

std::string Output::take_last_errors(ProcessId id) {
  for (const StreamId& stream : {StreamId{id, false}, StreamId{id, true}}) {
    if (const auto reader = readers_.find(stream); reader != readers_.end())
      reader->second.drain([&](std::string_view content) { take(stream, content); });
  }
  const auto last = last_errors_.extract(id);
  return last ? std::move(last.mapped()) : "";
}

void Output::detach_all() {
  for (auto& reader : readers_)
    reader.second.drain([&](std::string_view content) { take(reader.first, content); });
  readers_.clear();
  while (!writers_.empty()) take(writers_.begin()->first, {});
  last_errors_.clear();
  for (const auto& sink : sinks_) sink->send_merged();
}

void Output::say(std::string_view message) { log(fmt::format("fanfold: {}", message)); }

void Output::log(std::string_view line) {
  const std::string whole = fmt::format("{}\n", line);
  if (log_) write_waiting(log_.get(), whole);
  Sink& sink = *sinks_.back();
  const LineMerger::WriterId writer = sink.lines.open("");
  sink.lines.add(writer, whole);
  sink.lines.close(writer);
  sink.send_merged();
}

void Output::watch(Poller& poller) {
  for (const auto& sink : sinks_) {
    sink->is_full = sink->backlog() >= full_backlog;
    if (!sink->is_full && sink->lines.is_waiting()) poller.wake_within(tick);
  }
  for (const auto& [stream, reader] : readers_) {
    if (has_room(stream.first, stream.second)) reader.watch(poller);
  }
  poller.watch(progress_->get());
}

void Output::serve(const Poller& poller) {
  eventfd_t count = 0;
  if (poller.is_ready(progress_->get())) ::eventfd_read(progress_->get(), &count);
  // The timeouts of unfinished lines do not run while the pipes are left unread, or while this process is
  // stopped.
  const TimePoint now = Clock::now();
  const Duration elapsed = std::min(now - std::exchange(served_at_, now), 2 * tick);
  for (const auto& sink : sinks_) {
    if (!sink->is_full) sink->lines.pass_time(elapsed);
  }
  for (auto& reader : readers_)
    reader.second.serve(poller, [&](std::string_view content) { take(reader.first, content); });
  std::erase_if(readers_, [](const auto& reader) { return !reader.second.is_open(); });
  for (const auto& sink : sinks_) sink->send_merged();
}

bool Output::is_flushed() const {
  return std::ranges::all_of(sinks_, [](const auto& sink) { return sink->backlog() == 0; });
}

bool Output::is_overloaded() const {
  return std::ranges::any_of(sinks_, [](const auto& sink) { return sink->backlog() > overload_backlog; });
}

std::optional<Output::Fault> Output::fault() const {
  for (const auto& sink : sinks_) {
    if (const std::optional<Fault> fault = sink->fault()) return fault;
  }
  return std::nullopt;
}

}  // namespace fanfold::detail

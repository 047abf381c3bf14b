#include "launch/output.hpp"

#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/process.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

constexpr std::size_t full_backlog = 256U << 10U;
constexpr std::size_t swamping_backlog = 64U << 20U;
constexpr std::size_t remembered_error_bytes = 4096;
constexpr Duration tick = 25ms;

bool are_same_file(int first, int second) {
  struct stat one {};
  struct stat other {};
  return ::fstat(first, &one) == 0 && ::fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

/// Returns an errno, or 0.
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

/// Text on its way to a thread that writes it. Only a thread can wait for any kind of file without holding up
/// the rest.
struct OutputQueue {
  std::mutex mutex;
  std::condition_variable changed;
  std::string waiting;
  bool is_closed = false;
  /// Waiting or being written.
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

class Output::Outlet {
 public:
  Outlet(int descriptor, std::string_view name, const std::shared_ptr<Fd>& progress)
      : lines(::isatty(descriptor) != 0 ? 500ms : 2s), name_(name) {
    // Detached, since a reader that never reads would keep it from being joined.
    start_thread("ff-output", [queue = queue_, descriptor, progress] {
      queue->write_until_closed(descriptor, progress->get());
    }).detach();
  }
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet() {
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

Output::Output()
    : progress_(
          std::make_shared<Fd>(checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"))) {
  outlets_.push_back(std::make_unique<Outlet>(STDOUT_FILENO, "standard output", progress_));
  if (are_same_file(STDOUT_FILENO, STDERR_FILENO)) return;
  outlets_.push_back(std::make_unique<Outlet>(STDERR_FILENO, "standard error", progress_));
}

Output::~Output() = default;

Output::Attachment Output::attach(const std::string& tag) {
  const ProcessId id = next_id_++;
  last_errors_.emplace(id, "");
  return {id, add_pipe(id, false, tag), add_pipe(id, true, tag)};
}

Fd Output::add_pipe(ProcessId process, bool is_errors, const std::string& tag) {
  std::pair<Fd, Fd> ends = make_pipe();
  Outlet& outlet = is_errors ? *outlets_.back() : *outlets_.front();
  pipes_.push_back({std::move(ends.first), process, is_errors, &outlet, outlet.lines.open(tag)});
  return std::move(ends.second);
}

std::string Output::take_last_errors(ProcessId id) {
  for (Pipe& pipe : pipes_) {
    if (pipe.process == id) drain(pipe);
  }
  return std::move(last_errors_.extract(id).mapped());
}

void Output::detach_all() {
  for (Pipe& pipe : pipes_) {
    drain(pipe);
    pipe.outlet->lines.close(pipe.writer);
  }
  pipes_.clear();
  last_errors_.clear();
  for (const auto& outlet : outlets_) outlet->send_merged();
}

void Output::say(std::string_view message) {
  Outlet& outlet = *outlets_.back();
  const LineMerger::WriterId writer = outlet.lines.open("");
  outlet.lines.add(writer, text("fanfold: {}\n", message));
  outlet.lines.close(writer);
  outlet.send_merged();
}

Duration Output::watch(std::vector<pollfd>& watched) {
  Duration due = Duration::max();
  for (const auto& outlet : outlets_) {
    outlet->is_full = outlet->backlog() >= full_backlog;
    if (!outlet->is_full && outlet->lines.is_waiting()) due = tick;
  }
  for (const Pipe& pipe : pipes_) {
    const bool has_room = !pipe.outlet->is_full && pipe.outlet->lines.has_room_for(pipe.writer);
    watched.push_back({has_room ? pipe.end.get() : -1, POLLIN, 0});
  }
  watched.push_back({progress_->get(), POLLIN, 0});
  return due;
}

void Output::serve(std::span<const pollfd> polled) {
  eventfd_t count = 0;
  if (polled.back().revents != 0) ::eventfd_read(progress_->get(), &count);
  // A line is not late for the time in which its pipe went unread.
  const TimePoint now = Clock::now();
  const Duration elapsed = std::min(now - std::exchange(served_at_, now), 2 * tick);
  for (const auto& outlet : outlets_) {
    if (!outlet->is_full) outlet->lines.pass_time(elapsed);
  }
  for (std::size_t at = 0; at < pipes_.size(); ++at) {
    Pipe& pipe = pipes_[at];
    if (polled[at].revents == 0 || read(pipe) > 0) continue;
    pipe.outlet->lines.close(pipe.writer);
    pipe.end.reset();
  }
  std::erase_if(pipes_, [](const Pipe& pipe) { return !pipe.end; });
  for (const auto& outlet : outlets_) outlet->send_merged();
}

std::size_t Output::read(Pipe& pipe) {
  std::array<char, LineMerger::piece_size> buffer;
  const ssize_t count = ::read(pipe.end.get(), buffer.data(), buffer.size());
  if (count < 0) throw_errno("read a process's output");
  if (count == 0) return 0;
  const std::string_view content(buffer.data(), static_cast<std::size_t>(count));
  pipe.outlet->lines.add(pipe.writer, content);
  if (const auto last = last_errors_.find(pipe.process); pipe.is_errors && last != last_errors_.end()) {
    std::string& kept = last->second;
    kept += content.substr(content.size() - std::min(content.size(), remembered_error_bytes));
    kept.erase(0, kept.size() - std::min(kept.size(), remembered_error_bytes));
  }
  return content.size();
}

// Only what is there now, since a child of the process may go on writing for ever.
void Output::drain(Pipe& pipe) {
  int waiting = 0;
  if (::ioctl(pipe.end.get(), FIONREAD, &waiting) != 0) throw_errno("read a process's output");
  while (waiting > 0) waiting -= static_cast<int>(read(pipe));
}

bool Output::is_flushed() const {
  return std::all_of(outlets_.begin(), outlets_.end(),
                     [](const auto& outlet) { return outlet->backlog() == 0; });
}

bool Output::is_swamped() const {
  return std::any_of(outlets_.begin(), outlets_.end(),
                     [](const auto& outlet) { return outlet->backlog() > swamping_backlog; });
}

std::optional<Output::Fault> Output::fault() const {
  for (const auto& outlet : outlets_) {
    if (const std::optional<Fault> fault = outlet->fault()) return fault;
  }
  return std::nullopt;
}

}  // namespace fanfold::detail

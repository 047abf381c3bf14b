#include "view/progress_bar.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "base/settings.hpp"
#include "os/process.hpp"
#include "view/progress_line.hpp"

namespace fanfold::detail {
namespace {

constexpr Duration first_drawing_after = 500ms;
constexpr Duration redraw_interval = 100ms;
constexpr Duration min_line_interval = 5s;
constexpr Duration max_line_interval = 300s;
constexpr const char* clear_rest_of_line = "\x1b[K";

bool in_background() {
  // tcgetpgrp fails if this is not the process's controlling terminal. Then there is no foreground process to
  // disturb.
  const pid_t foreground = ::tcgetpgrp(STDERR_FILENO);
  return foreground > 0 && foreground != ::getpgrp();
}

std::size_t usable_columns() {
  winsize size{};
  const bool known = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (known ? size.ws_col : 80U) - 1;  // some terminals wrap once the last column is filled
}

/// A failure to show progress must not end the run, so errors are ignored, and a closed pipe raises no
/// signal.
void print(std::string_view content) {
  sigset_t broken_pipe;
  sigset_t previous;
  ::sigemptyset(&broken_pipe);
  ::sigaddset(&broken_pipe, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken_pipe, &previous);
  while (!content.empty()) {
    const ssize_t written = ::write(STDERR_FILENO, content.data(), content.size());
    if (written < 0 && errno == EINTR) continue;
    const timespec no_wait{};
    if (written < 0 && errno == EPIPE) ::sigtimedwait(&broken_pipe, nullptr, &no_wait);
    if (written <= 0) break;
    content.remove_prefix(static_cast<std::size_t>(written));
  }
  ::pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

}  // namespace

ProgressBar::Mode ProgressBar::mode_for(Show show) {
  if (show == Show::never) return Mode::silent;
  if (::isatty(STDERR_FILENO) == 1 && setting("TERM") != "dumb") return Mode::in_place;
  return show == Show::always ? Mode::whole_lines : Mode::silent;
}

ProgressBar::ProgressBar(Show show)
    : show_(show),
      mode_(mode_for(show)),
      charset_(locale_charset()),
      generation_(fork_generation()),
      started_(Clock::now()),
      next_drawing_(started_ + first_drawing_after) {}

ProgressBar::~ProgressBar() {
  if (generation_ == fork_generation()) erase();
}

void ProgressBar::update(const Progress& progress) {
  // A thread that has hidden the bar may be blocked on a full pipe, and the run must not wait for that
  // thread.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const TimePoint now = Clock::now();
  if (!lock || mode_ == Mode::silent || now < next_drawing_) return;
  const Duration line_interval = std::clamp((now - started_) / 4, min_line_interval, max_line_interval);
  next_drawing_ = now + (mode_ == Mode::in_place ? redraw_interval : line_interval);
  if (draw(progress, false)) ever_drawn_ = true;
}

void ProgressBar::finish(const Progress& progress) {
  const std::lock_guard lock(mutex_);
  if (mode_ != Mode::silent && (ever_drawn_ || show_ == Show::always)) draw(progress, true);
  mode_ = Mode::silent;
}

std::unique_lock<std::mutex> ProgressBar::hide() {
  std::unique_lock lock(mutex_);
  erase();
  return lock;
}

bool ProgressBar::draw(const Progress& progress, bool ended) {
  on_screen_ = false;
  if (in_background()) return false;
  if (mode_ == Mode::whole_lines) {
    print(progress_line(progress, {std::nullopt, charset_, ended}) + "\n");
  } else {
    const std::string line = progress_line(progress, {usable_columns(), charset_, ended});
    print("\r" + line + clear_rest_of_line + (ended ? "\n" : ""));
    on_screen_ = !ended;
  }
  return true;
}

void ProgressBar::erase() {
  if (on_screen_ && !in_background()) print(std::string("\r") + clear_rest_of_line);
  on_screen_ = false;
}

}  // namespace fanfold::detail

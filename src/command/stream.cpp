#include "command/stream.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "base/text.hpp"
#include "command/interrupt.hpp"

namespace fanfold::detail {

Stream::Stream(int descriptor, const std::string& name)
    : descriptor_(descriptor), action_("write " + name), is_terminal_(::isatty(descriptor) != 0) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) return;
  if (S_ISFIFO(status.st_mode) || (is_terminal_ && ::ptsname(descriptor) == nullptr)) {
    // Reopen the file, since setting O_NONBLOCK on the inherited descriptor would affect every process that
    // shares it.
    const std::string path = fmt::format("/proc/self/fd/{}", descriptor);
    nonblocking_.reset(::open(path.c_str(), O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  }
  if (nonblocking_) descriptor_ = nonblocking_.get();
  may_block_ = !nonblocking_ && (is_terminal_ || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

void Stream::write(std::string_view content) {
  bool is_full = false;
  while (!content.empty() && !abandoned_) {
    if ((is_full || may_block_) && !wait_for_room()) continue;
    const std::size_t size = may_block_ ? std::min<std::size_t>(content.size(), PIPE_BUF) : content.size();
    const ssize_t written = ::write(descriptor_, content.data(), size);
    is_full = written < 0;
    if (written >= 0) {
      content.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EAGAIN && errno != EINTR) {
      if (interrupting_signal() != 0) return;  // the same Ctrl-C or hang-up has ended the reader
      if (errno == EPIPE) throw ReaderLeft("cannot " + action_);
      throw_errno(action_);
    }
  }
}

bool Stream::wait_for_room() {
  pollfd writable{descriptor_, POLLOUT, 0};
  if (give_up_at_ && Clock::now() > *give_up_at_) {
    abandoned_ = ::poll(&writable, 1, 0) <= 0;
    return !abandoned_;
  }
  if (!give_up_at_ && interrupting_signal() != 0) give_up_at_ = Clock::now() + 500ms;
  return ::poll(&writable, 1, 100) > 0;
}

}  // namespace fanfold::detail

#include "base/fd.hpp"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <system_error>

#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

void Fd::reset(int descriptor) {
  const int saved = errno;
  if (descriptor_ >= 0) ::close(descriptor_);
  descriptor_ = descriptor;
  errno = saved;
}

std::string describe_errno(int code) {
  std::string cause = std::generic_category().message(code);
  if (code == EMFILE) {
    cause += fmt::format(" (the limit is {}: raise `ulimit -n` or use fewer workers)", open_file_limit());
  }
  if (code == ENOMEM) cause += " (check free memory and `ulimit -v`)";
  if (code == EAGAIN)
    cause += " (too many processes or too little memory: check `ulimit -u` and `ulimit -v`)";
  if (code == EFBIG) cause += " (check `ulimit -f`)";
  return cause;
}

void throw_errno(std::string_view action, int code) {
  throw Error(fmt::format("cannot {}: {}", action, describe_errno(code)));
}

Fd checked_fd(int descriptor, std::string_view action) {
  if (descriptor < 0) throw_errno(action);
  Fd owned(descriptor);
  if (descriptor <= STDERR_FILENO) owned.reset(::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (!owned) throw_errno(action);
  return owned;
}

std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("make a pipe");
  return {checked_fd(ends[0], "make a pipe"), checked_fd(ends[1], "make a pipe")};
}

void write_all(int descriptor, ByteView content, std::string_view action) {
  while (!content.empty()) {
    const ssize_t written = ::write(descriptor, content.data(), content.size());
    if (written < 0 && errno != EINTR) throw_errno(action);
    if (written > 0) content = content.subspan(static_cast<std::size_t>(written));
  }
}

std::size_t open_file_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

Fd make_eventfd() { return checked_fd(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"); }

}  // namespace fanfold::detail

#include "launch/pipe_reader.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>

#include "launch/line_merger.hpp"

namespace fanfold::detail {

Fd PipeReader::open() {
  std::pair<Fd, Fd> ends = make_pipe();
  end_ = std::move(ends.first);
  ::fcntl(end_.get(), F_SETFL, O_NONBLOCK);
  return std::move(ends.second);
}

std::size_t PipeReader::read(Take take) {
  std::array<char, LineMerger::piece_size> buffer;
  const ssize_t count = ::read(end_.get(), buffer.data(), buffer.size());
  if (count < 0 && errno == EAGAIN) return 0;
  if (count < 0) throw_errno("read a process's output");
  if (count == 0) end_.reset();
  take({buffer.data(), static_cast<std::size_t>(count)});
  return static_cast<std::size_t>(count);
}

void PipeReader::serve(const Poller& poller, Take take) {
  if (poller.is_ready(end_.get())) read(take);
}

void PipeReader::drain(Take take) {
  int waiting = 0;
  if (end_ && ::ioctl(end_.get(), FIONREAD, &waiting) != 0) throw_errno("read a process's output");
  while (waiting > 0) waiting -= static_cast<int>(read(take));
}

}  // namespace fanfold::detail

// Reads, without blocking, the pipe to which a process prints.
#pragma once

#include "base/function_ref.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

class PipeReader {
 public:
  using Take = FunctionRef<void(std::string_view)>;

  /// Creates the pipe, and returns its write end.
  Fd open();
  bool is_open() const { return static_cast<bool>(end_); }

  void watch(Poller& poller) const { poller.watch(end_.get()); }
  /// If the pipe is readable, reads once and calls `take`. At end of file `take` gets an empty text.
  void serve(const Poller& poller, Take take);
  /// Reads only what the pipe holds now, since a child of the process may go on writing for ever.
  void drain(Take take);

 private:
  std::size_t read(Take take);

  Fd end_;
};

}  // namespace fanfold::detail

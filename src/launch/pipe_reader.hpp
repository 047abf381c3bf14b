#pragma once

#include "base/function_ref.hpp"
#include "os/poller.hpp"

namespace fanfold::detail {

/// The reading end of a pipe to which a process prints.
class PipeReader {
 public:
  using Take = FunctionRef<void(std::string_view)>;

  /// Gives the end to write to.
  Fd open();
  bool is_open() const { return static_cast<bool>(end_); }

  void watch(Poller& poller) const { poller.watch(end_.get()); }
  /// Passes on one piece if there is any, and an empty one at the pipe's end.
  void serve(const Poller& poller, Take take);
  /// Passes on only what is there now, since a child of the process may go on writing for ever.
  void drain(Take take);

 private:
  std::size_t read(Take take);

  Fd end_;
};

}  // namespace fanfold::detail

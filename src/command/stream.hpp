// Writes to standard output or a log in such a way that a stalled reader cannot stop Ctrl-C from ending the
// run.
#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

/// The reader has closed the pipe, as `head` does once it has read enough.
class ReaderLeft : public Error {
 public:
  using Error::Error;
};

class Stream {
 public:
  /// Borrows the descriptor. `name` is for messages.
  Stream(int descriptor, const std::string& name);

  /// Blocks until everything is written. After an interrupt it waits at most half a second for the reader,
  /// and then discards this and all later content.
  void write(std::string_view content);
  bool is_terminal() const { return is_terminal_; }

 private:
  bool wait_for_room();

  int descriptor_;
  std::string action_;
  bool is_terminal_;
  Fd nonblocking_;
  /// Whether a large write could block, and so must go in pieces that fit.
  bool may_block_ = false;
  std::optional<TimePoint> give_up_at_;
  bool abandoned_ = false;
};

}  // namespace fanfold::detail

#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"
#include "base/fd.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {

/// The reader of a pipe has gone, as `head` does once it has enough.
class ReaderLeft : public Error {
 public:
  using Error::Error;
};

/// An output whose reader cannot keep an interrupted run from ending.
class Stream {
 public:
  /// Borrows the descriptor. `name` is for messages.
  Stream(int descriptor, const std::string& name);

  /// After an interrupt, drops this and all later content if the reader still lags half a second later.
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

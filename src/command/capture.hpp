#pragma once

#include "base/fd.hpp"

namespace fanfold::detail {

/// Collects what a command writes to a pipe: in memory while that is little, then in a temporary file.
class Capture {
 public:
  Capture();

  int read_end() const { return read_end_.get(); }
  /// It stays open here too, so that only output wakes the reader, and never the end of the pipe.
  int write_end() const { return write_end_.get(); }

  /// Takes what the pipe holds now. Call it only when there is something.
  void collect();
  Blob finish();

 private:
  void spill();

  Fd read_end_;
  Fd write_end_;
  Bytes memory_;
  Fd file_;
  std::size_t spilled_size_ = 0;
};

}  // namespace fanfold::detail

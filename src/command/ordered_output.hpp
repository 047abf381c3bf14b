// Implements `-k`, which prints the tasks' output in input order. Output that must wait is held in memory up
// to a limit, and beyond that in a temporary spool file.
#pragma once

#include <map>

#include "command/console.hpp"

namespace fanfold::detail {

/// `-k`: holds each task's output back until the output of all earlier tasks is printed.
class OrderedOutput {
 public:
  explicit OrderedOutput(Console& console) : console_(console) {}

  void add(Index index, const Printed& printed);
  /// Prints what is still held, for a run that ended with gaps.
  void flush();

 private:
  /// Bytes in memory, or a stretch of the spool.
  struct Stored {
    std::string in_memory;
    std::size_t offset = 0;
    std::size_t spooled_size = 0;
  };
  struct Held {
    Stored output;
    Stored errors;
    std::optional<std::string> tag;
  };

  Stored store(const Blob& content);
  Blob load(const Stored& stored) const;
  void discard(const Stored& stored);
  void print_first();

  Console& console_;
  Index next_ = 0;
  std::map<Index, Held> held_;
  std::size_t bytes_in_memory_ = 0;
  Fd spool_;
  std::size_t spool_size_ = 0;
};

}  // namespace fanfold::detail

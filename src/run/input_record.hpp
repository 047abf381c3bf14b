// Checks that a resumed run has the same input as before. It keeps a running digest of the items, compares
// that digest with the journal's marks (the digest after a given number of items), and makes new marks.
#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "journal/journal.hpp"

namespace fanfold::detail {

class InputRecord {
 public:
  InputRecord(std::string folder, std::vector<InputMark> stored);

  /// Throws `RunMismatch` at the first mark that differs.
  void add(std::span<const std::uint64_t> item_digests);
  /// Whether every stored mark has been checked.
  bool is_verified() const { return next_stored_ == stored_.size(); }
  /// Throws `RunMismatch` if the journal knows more items than this.
  void check_total(Index total) const;
  /// Call it after the last item of a sweep, whose input repeats until there are `total` tasks. The digest of
  /// one pass then stands for all passes.
  void repeat_until(Index total);
  /// Returns the marks that the journal lacks; the last covers every item so far. Any thread may call it.
  std::vector<InputMark> take_new_marks();

 private:
  [[noreturn]] void refuse(const std::string& change) const;

  std::string folder_;
  std::vector<InputMark> stored_;
  std::size_t next_stored_ = 0;

  std::mutex mutex_;
  InputMark current_;
  Index marked_;
  std::vector<InputMark> new_marks_;
};

}  // namespace fanfold::detail

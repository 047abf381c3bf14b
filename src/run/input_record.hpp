#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "journal/journal.hpp"

namespace fanfold::detail {

/// A running digest of a run's items: checks it against the journal's marks, and makes the next ones.
class InputRecord {
 public:
  InputRecord(std::string folder, std::vector<InputMark> stored);

  /// Throws `RunMismatch` at the first mark that differs.
  void add(std::span<const std::uint64_t> item_digests);
  /// Whether every stored mark has been checked.
  bool is_verified() const { return next_stored_ == stored_.size(); }
  /// Throws `RunMismatch` if the journal knows more items than this.
  void check_total(Index total) const;
  /// After the last item, of an input that comes again until there are `total` tasks. Its digest stands for
  /// all.
  void repeat_until(Index total);
  /// Marks that cover every item added so far. Safe from another thread.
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

#pragma once

#include "journal/database.hpp"
#include "journal/journal.hpp"
#include "journal/value_files.hpp"

namespace fanfold::detail {

/// The value files that a transaction makes, and those that it leaves without a row.
struct FileChanges {
  std::vector<std::uint64_t> made;
  std::vector<std::uint64_t> obsolete;
};

/// The table `pieces`, with its value files.
class PieceTable {
 public:
  struct ValidPieces {
    std::vector<Range> ranges;
    std::vector<std::uint64_t> files;
  };

  PieceTable(Database& database, const ValueFiles& files, std::uint64_t salt);

  /// Reads every byte of every piece. One that reaches beyond `covered` items counts as damaged.
  ValidPieces verify(Index covered, bool is_last_mark_lost, Damage& damage);
  Packet load(Range range);

  void erase_within(Range range, FileChanges& changes) { erase_from(range, false, changes); }
  /// Replaces every piece that it overlaps, so that no task is ever stored twice.
  void put(const Piece& piece, FileChanges& changes);

 private:
  struct Row;

  void erase_from(Range range, bool include_overlapping, FileChanges& changes);
  /// Empty for a sound row.
  std::string damage_of(const Row& row) const;

  Database& database_;
  const ValueFiles& files_;
  std::uint64_t salt_;
  Statement select_one_;
  Statement select_before_;
  Statement erase_;
  Statement insert_;
  Bytes joined_;
};

}  // namespace fanfold::detail

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/packet.hpp"
#include "base/range.hpp"
#include "journal/identity.hpp"

namespace fanfold::detail {

/// The running digest of the input after its first `count` items.
struct InputMark {
  Index count = 0;
  std::uint64_t digest = 0;
};

/// Finished work: a node of a fold's tree, or the results of consecutive tasks. The range is of places.
struct Piece {
  Range range;
  Packet content;
};

/// What one commit stores, whole or not at all.
struct JournalUpdate {
  /// They follow the stored marks, and cover every piece.
  std::vector<InputMark> marks;
  /// Stored pieces inside these ranges are removed first.
  std::vector<Range> dropped;
  /// Each replaces the stored pieces and failures inside its range.
  std::vector<Piece> pieces;
  /// Each replaces an earlier failure of its task.
  std::vector<Failure> failures;
  std::optional<std::string> annotation;
  /// Whether all stored failures are removed first, since their tasks will run anew.
  bool forgets_failures = false;
};

/// A run folder, held for writing by one thread at a time. Errors are `JournalError`.
class Journal {
 public:
  /// Makes the folder or resumes the run in it. Throws `RunMismatch`, naming what changed, if it holds
  /// another run. Changes that `force` accepts are stored by the first commit.
  Journal(const std::string& folder, const RunIdentity& identity);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Absolute, so that it survives a change of directory.
  const std::string& folder() const;
  std::uint64_t seed() const;

  // What the folder held when it was opened.
  const std::vector<InputMark>& marks() const;
  /// The pieces whose checksums hold: sorted, disjoint and covered by `marks`.
  const std::vector<Range>& finished() const;
  /// The front end's own text, such as column names.
  const std::string& annotation() const;
  /// Damage that costs only the redoing of some tasks, each with its place and cause.
  const std::vector<std::string>& warnings() const;

  /// A piece of `finished` that no commit has replaced. Large content stays in its file.
  Packet load(Range range);
  /// Each has its place for an index.
  std::vector<Failure> load_failures();
  void commit(const JournalUpdate& update);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fanfold::detail

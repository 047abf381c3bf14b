#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/packet.hpp"
#include "journal/identity.hpp"
#include "journal/leaf.hpp"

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

/// The result of one task, which the spot check compares with that of a rerun.
struct TaskSample {
  TaskLeaf leaf{};
  Index task = 0;
  /// The position of its item in the input.
  Index item = 0;
  std::uint64_t nanoseconds = 0;
  /// A digest of the number of threads and of the CPU and GPU models.
  std::uint64_t platform = 0;
  std::uint64_t digest = 0;
  /// As a message shows it. Empty if it is large.
  std::string result;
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
  /// They replace all stored samples.
  std::optional<std::vector<TaskSample>> samples;
  /// Once the first task has ended: the names of the fingerprint fields that have turned out to be outputs.
  std::optional<std::vector<std::string>> outputs;
};

/// A run folder, held for writing by one thread at a time. Errors are `JournalError`.
class Journal {
 public:
  /// Makes the folder or resumes the run in it. Throws `RunMismatch`, naming what changed, if it holds
  /// another run. The first commit stores the changes that `force` accepts, and upgrades an older format.
  Journal(const std::string& folder, const RunIdentity& identity);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// Absolute, so that it survives a change of directory.
  const std::string& folder() const;
  std::uint64_t seed() const;
  bool began_in_format_1() const;

  // What the folder held when it was opened.
  const std::vector<InputMark>& marks() const;
  /// The pieces whose checksums hold: sorted, disjoint and covered by `marks`.
  const std::vector<Range>& finished() const;
  /// The front end's own text, such as column names.
  const std::string& annotation() const;
  const std::vector<TaskSample>& samples() const;
  /// The given fingerprint fields, in which the files that earlier runs found to be outputs are marked as
  /// such.
  const std::vector<FingerprintField>& fingerprint() const;
  /// Whether a task has ended with these very fingerprint fields, so that all outputs among them are marked.
  bool knows_outputs() const;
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

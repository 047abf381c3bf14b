#pragma once

// Notices when a file that a run's tasks read changes, so that results of two versions are never mixed.

#include <optional>
#include <string>
#include <vector>

#include "journal/identity.hpp"

namespace fanfold::detail {

class Journal;

/// What a write to a file, or its replacement, changes.
struct FileStamp {
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  /// Nothing unless the path leads to a regular file that can be read.
  static std::optional<FileStamp> of(const std::string& path);
  bool operator==(const FileStamp&) const = default;
};

struct WatchedFile {
  /// That of its fingerprint field.
  std::string name;
  std::string path;
  /// Whether a change before the first task has ended shows that tasks write it.
  bool may_be_output = false;
  std::optional<FileStamp> stamp;
  /// Of its content, taken after the stamp. Without it, any write counts as a change.
  std::optional<std::uint64_t> digest;
};

/// Nothing if the file cannot be read.
std::optional<std::uint64_t> digest_of_file(const std::string& path);

class FileWatch {
 public:
  /// The journal may be null. The outputs that it knows are not watched.
  FileWatch(std::vector<WatchedFile> files, const Journal* journal);

  /// To be called for each result. At the first, the files that have changed are taken for outputs.
  void on_result();
  /// Throws `RunMismatch` if an input has changed. Otherwise the results so far are of the first version.
  void check();
  /// The names of the outputs, once after they were found.
  std::optional<std::vector<std::string>> take_outputs();

 private:
  std::vector<WatchedFile> files_;
  std::optional<std::vector<std::string>> outputs_;
  bool has_journal_;
  bool knows_outputs_;
};

}  // namespace fanfold::detail

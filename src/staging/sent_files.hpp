#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// Content that hosts know by its `hash_bytes`: a file, or a front end's code.
struct BlobRef {
  std::uint64_t digest = 0;
  std::uint64_t size = 0;

  bool operator==(const BlobRef&) const = default;
};

/// Throws `Error` if the file cannot be read. `meanwhile` is called after each piece.
BlobRef blob_ref_of_file(const std::string& path, FunctionRef<void()> meanwhile);

struct SentFile {
  /// Relative, with no "..".
  std::string path;
  bool is_executable = false;
  BlobRef blob_ref;
  /// As it was when it was measured, if there was room for it.
  std::optional<Blob> content;
  /// In the file clock's ticks.
  std::int64_t modified = 0;
  /// Otherwise it lies in a folder that was given.
  bool is_given = false;
};

/// The inputs that a run sends along: `files`, or `--file`.
struct SentFiles {
  /// Throws `InvalidInput` for a path that is missing or lies outside the present directory. Within a folder
  /// that is given, those that the run writes to are passed over, its standard output and error among them.
  static SentFiles find(const std::vector<std::string>& given, const std::vector<std::string>& written);

  /// Fills in the parcels. With `hold`, small files are kept in memory, so that later edits do not show.
  void measure(bool hold);
  /// Shorter than asked for if the file has changed.
  Blob read(const SentFile& file, std::uint64_t offset, std::uint64_t size) const;

  /// Those that have been written to since they were found.
  std::vector<std::string> changed() const;

  /// The directory that the paths start from.
  std::string home;
  std::vector<SentFile> files;
};

}  // namespace fanfold::detail

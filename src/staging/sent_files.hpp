// The input files that a run sends to its hosts (`files`, or `--file`): finding them, their digests and their
// content.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/function_ref.hpp"
#include "fanfold/bytes.hpp"

namespace fanfold::detail {

/// Identifies content by its `hash_bytes` and size. The content is a file, or a front end's code.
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
  /// The content at the time of `measure`, if it was kept in memory.
  std::optional<Blob> content;
  /// In the file clock's ticks.
  std::int64_t modified = 0;
  /// Whether the user named this very file, and not a folder that contains it.
  bool is_given = false;
};

struct SentFiles {
  /// Lists the given files and the files in the given folders. Within folders it skips the paths in `written`
  /// and this process's standard output and error. Throws `InvalidInput` for a path that is missing or lies
  /// outside the working directory.
  static SentFiles find(const std::vector<std::string>& given, const std::vector<std::string>& written);

  /// Fills in each file's `blob_ref`. With `hold`, it keeps up to 256 MiB of content in memory, so that hosts
  /// get the original even if the file is edited later.
  void measure(bool hold);
  /// Shorter than asked for if the file has changed.
  Blob read(const SentFile& file, std::uint64_t offset, std::uint64_t size) const;

  /// The paths of the files that have been modified since `find`.
  std::vector<std::string> changed() const;

  /// The directory that the paths start from.
  std::string home;
  std::vector<SentFile> files;
};

}  // namespace fanfold::detail

#include "staging/sent_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/files.hpp"
#include "base/hash.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t max_held_bytes = 256U << 20U;
// A link may lead back to a folder above it.
constexpr std::ptrdiff_t deepest_folder = 32;

fs::path seen_from(const fs::path& home, const std::string& given) {
  const fs::path path = (home / given).lexically_normal().lexically_relative(home);
  return path.has_filename() ? path : path.parent_path();
}

std::int64_t modification_time(const fs::path& path) {
  std::error_code gone;
  return fs::last_write_time(path, gone).time_since_epoch().count();
}

class FileFinder {
 public:
  FileFinder(const fs::path& home, const std::vector<std::string>& written) {
    for (const std::string& path : written) skipped_.insert(seen_from(home, path));
  }

  void add(const fs::path& path, bool is_given) {
    if (!is_given && is_skipped(path)) return;
    if (::access(path.c_str(), R_OK) != 0)
      throw InvalidInput(
          fmt::format("cannot send {}: {}", excerpt(path.string(), 200), describe_errno(errno)));
    if (std::distance(path.begin(), path.end()) > deepest_folder)
      throw InvalidInput(
          fmt::format("cannot send {}: a link leads round in a circle", excerpt(path.string(), 200)));
    if (fs::is_directory(path)) {
      for (const auto& entry : fs::directory_iterator(path)) add(entry.path().lexically_normal(), false);
    } else if (fs::is_regular_file(path)) {
      found[path] |= is_given;
    } else if (is_given) {
      throw InvalidInput(
          fmt::format("cannot send {}: it is neither a file nor a folder", excerpt(path.string(), 200)));
    }
  }

  /// Each file, and whether the user named that very file.
  std::map<fs::path, bool> found;

 private:
  // Dangling links are skipped too, because editors use them to mark open files.
  bool is_skipped(const fs::path& path) const {
    std::error_code ignored;
    return skipped_.contains(path) || path.filename() == "__pycache__" || !fs::exists(path, ignored) ||
           fs::equivalent(path, "/proc/self/fd/1", ignored) ||
           fs::equivalent(path, "/proc/self/fd/2", ignored);
  }

  std::set<fs::path> skipped_{".fanfold"};
};

}  // namespace

BlobRef blob_ref_of_file(const std::string& path, FunctionRef<void()> meanwhile) {
  const Blob content = open_as_blob(path);
  Hasher hasher;
  for_each_piece(content, [&](ByteView piece) {
    hasher.add(piece);
    meanwhile();
  });
  return {hasher.digest(), content.size()};
}

SentFiles SentFiles::find(const std::vector<std::string>& given, const std::vector<std::string>& written) {
  if (given.empty()) return {};
  const fs::path home = fs::current_path();
  FileFinder finder(home, written);
  for (const std::string& each : given) {
    const fs::path path = seen_from(home, each);
    if (each.empty() || path.empty() || *path.begin() == "..") {
      throw InvalidInput(
          fmt::format("cannot send {}: it does not lie within {}, where tasks start. Copy or link it there",
                      excerpt(each, 200), home.string()));
    }
    finder.add(path, true);
  }
  SentFiles sent{home};
  for (const auto& [path, is_given] : finder.found) {
    const bool is_executable = (fs::status(path).permissions() & fs::perms::owner_exec) != fs::perms::none;
    sent.files.push_back({.path = path,
                          .is_executable = is_executable,
                          .modified = modification_time(path),
                          .is_given = is_given});
  }
  return sent;
}

std::vector<std::string> SentFiles::changed() const {
  std::vector<std::string> paths;
  for (const SentFile& file : files) {
    if (modification_time(fs::path(home) / file.path) != file.modified) paths.push_back(file.path);
  }
  return paths;
}

void SentFiles::measure(bool hold) {
  std::uint64_t room = hold ? max_held_bytes : 0;
  for (SentFile& file : files) {
    const std::string path = fmt::format("{}/{}", home, file.path);
    if (fs::file_size(path) >= room) {
      file.blob_ref = blob_ref_of_file(path, [] {});
      continue;
    }
    const Blob content = Blob::own(open_as_blob(path).release());
    file.blob_ref = {hash_bytes(content.view()), content.size()};
    file.content = content;
    room -= std::min<std::uint64_t>(room, content.size());
  }
}

Blob SentFiles::read(const SentFile& file, std::uint64_t offset, std::uint64_t size) const {
  try {
    const Blob whole = file.content ? *file.content : open_as_blob(fmt::format("{}/{}", home, file.path));
    return offset + size > whole.size() ? Blob() : Blob::own(whole.slice(offset, size).release());
  } catch (const Error&) {
    return {};
  }
}

}  // namespace fanfold::detail

#include "staging/archive.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <set>

#include "base/files.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

/// The name follows, and then a file's content or a link's target. A folder comes before its entries.
struct EntryHead {
  std::uint32_t mode = 0;
  std::uint32_t name_size = 0;
  std::uint64_t content_size = 0;
  timespec modified{};
};

class ArchiveReader {
 public:
  explicit ArchiveReader(const Blob& archive) : archive_(archive) {}

  bool is_at_end() const { return offset_ == archive_.size(); }
  Blob take(std::size_t size) {
    if (size > archive_.size() - offset_) throw Error("a task's files have arrived cut short");
    return archive_.slice(std::exchange(offset_, offset_ + size), size);
  }
  /// An entry's name, or a link's target.
  std::string take_path(std::size_t size) {
    if (size >= PATH_MAX)
      throw Error(fmt::format("a task's files hold a path of {} bytes, which is too long", size));
    const Blob part = take(size);
    std::string content(size, '\0');
    part.read(0, std::as_writable_bytes(std::span(content)));
    if (content.find('\0') != std::string::npos)
      throw Error(fmt::format("the path {} among a task's files holds a NUL", excerpt(content, 200)));
    return content;
  }

 private:
  const Blob& archive_;
  std::size_t offset_ = 0;
};

void unpack_file(const std::string& path, const EntryHead& head, const Blob& content) {
  const std::string action = "write " + path;
  const Fd file =
      checked_fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, head.mode & 0777U), action);
  for_each_piece(content, [&](ByteView piece) { write_all(file.get(), piece, action); });
  const std::array times{head.modified, head.modified};
  ::futimens(file.get(), times.data());
}

}  // namespace

ArchiveWriter::ArchiveWriter() : file_(temporary_file()) {}

void ArchiveWriter::append(ByteView content) {
  write_all(file_.get(), content, "write a task's files to TMPDIR");
  size_ += content.size();
}

void ArchiveWriter::add_entry(const std::string& path, const std::string& name) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) throw_errno("read " + path);
  Blob content;
  if (S_ISREG(status.st_mode)) {
    content = open_as_blob(path);
  } else if (S_ISLNK(status.st_mode)) {
    content = Blob::copy(bytes_of(std::filesystem::read_symlink(path).string()));
  } else if (!S_ISDIR(status.st_mode)) {
    return;
  }
  append_entry(status.st_mode, status.st_mtim, name, content);
}

void ArchiveWriter::append_entry(unsigned mode, timespec modified, const std::string& name,
                                 const Blob& content) {
  const EntryHead head{mode, static_cast<std::uint32_t>(name.size()), content.size(), modified};
  append(std::as_bytes(std::span(&head, 1)));
  append(bytes_of(name));
  for_each_piece(content, [this](ByteView piece) { append(piece); });
}

bool ArchiveWriter::claim(const std::string& name) {
  if (name.empty() || !claimed_.insert(name).second) return false;
  const std::string above = std::filesystem::path(name).parent_path();
  if (claim(above)) append_entry(S_IFDIR | 0755, {}, above, {});
  return true;
}

void ArchiveWriter::add_file(const std::string& path, const std::string& name) {
  if (claim(name)) add_entry(std::filesystem::canonical(path), name);
}

void ArchiveWriter::add_content(ByteView content, const std::string& name) {
  if (claim(name)) append_entry(S_IFREG | 0644, {0, UTIME_NOW}, name, Blob::borrow(content));
}

void ArchiveWriter::add_folder(const std::string& path, const std::string& name) {
  add_entry(path, name);
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path))
    add_entry(entry.path(), name + entry.path().string().substr(path.size()));
}

Blob ArchiveWriter::finish() && { return Blob::file(file_.release(), size_); }

void unpack_archive(const Blob& archive, const std::string& into) {
  std::set<std::string> folders{""};
  for (ArchiveReader in(archive); !in.is_at_end();) {
    EntryHead head;
    in.take(sizeof head).read(0, std::as_writable_bytes(std::span(&head, 1)));
    const std::string name = in.take_path(head.name_size);
    // The parent must be a folder that this call has made. Such a folder is neither a link nor "..", so the
    // entry cannot escape.
    if (!folders.contains(std::filesystem::path(name).parent_path()))
      throw Error(fmt::format("the path {} leaves its task's folder", excerpt(name, 200)));
    const std::string path = fmt::format("{}/{}", into, name);
    if (S_ISDIR(head.mode)) {
      if (::mkdir(path.c_str(), (head.mode & 0777U) | S_IRWXU) != 0) throw_errno("make the folder " + path);
      folders.insert(name);
    } else if (S_ISLNK(head.mode)) {
      if (::symlink(in.take_path(head.content_size).c_str(), path.c_str()) != 0) throw_errno("write " + path);
    } else {
      unpack_file(path, head, in.take(head.content_size));
    }
  }
}

void sync_tree(const std::string& path) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(path)) {
    if (entry.is_symlink() || !(entry.is_regular_file() || entry.is_directory())) continue;
    const Fd file(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    // A network file system may report a full disk only at this point.
    if (file && ::fsync(file.get()) != 0 && errno != EINVAL) throw_errno("write " + entry.path().string());
  }
  sync_folder(path);
}

}  // namespace fanfold::detail

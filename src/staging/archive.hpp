// Packs folders into one blob, with their files, links, permissions and times, to send them between hosts.
#pragma once

#include <ctime>
#include <set>
#include <string>

#include "base/fd.hpp"

namespace fanfold::detail {

/// The archive is built in a temporary file, so its size does not add to memory.
class ArchiveWriter {
 public:
  ArchiveWriter();

  /// Sockets, pipes and devices are left out.
  void add_folder(const std::string& path, const std::string& name);
  // These two also add the parent folders of `name`. They follow a link, and skip a name that was added
  // before.
  void add_file(const std::string& path, const std::string& name);
  void add_content(ByteView content, const std::string& name);

  std::size_t size() const { return size_; }
  Blob finish() &&;

 private:
  void add_entry(const std::string& path, const std::string& name);
  bool claim(const std::string& name);
  void append_entry(unsigned mode, timespec modified, const std::string& name, const Blob& content);
  void append(ByteView content);

  std::set<std::string> claimed_;
  Fd file_;
  std::size_t size_ = 0;
};

/// Unpacks the archive in `into`, where its entries must not exist yet. Nothing is written outside `into`.
void unpack_archive(const Blob& archive, const std::string& into);

/// Makes a folder, with all that is in it, survive a power cut.
void sync_tree(const std::string& path);

}  // namespace fanfold::detail

#pragma once

#include <ctime>
#include <set>
#include <string>

#include "base/fd.hpp"

namespace fanfold::detail {

/// Folders as one blob, with their files, links, permissions and times. It grows in a temporary file.
class ArchiveWriter {
 public:
  ArchiveWriter();

  /// Sockets, pipes and devices are left out.
  void add_folder(const std::string& path, const std::string& name);
  // These add the folders that the name needs. A link is followed, and a name that was added before is passed
  // over.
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

/// Makes the archive's folders in `into`, where they must be new. Nothing is written anywhere else.
void unpack_archive(const Blob& archive, const std::string& into);

/// Makes a folder, with all that is in it, survive a power cut.
void sync_tree(const std::string& path);

}  // namespace fanfold::detail

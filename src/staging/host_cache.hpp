#pragma once

#include <functional>
#include <set>

#include "base/fd.hpp"
#include "staging/sent_files.hpp"

namespace fanfold::detail {

/// A part of a parcel.
struct BlobChunk {
  std::uint64_t digest = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// The code and files that have been sent to this host, in a folder of this user's own: `FANFOLD_CACHE`, or
/// one in `TMPDIR`. They outlast pools and workers, so each version crosses the network once.
class HostCache {
 public:
  struct Sender {
    /// One blob for each, or nothing if they are no longer wanted.
    std::function<std::optional<std::vector<Blob>>(const std::vector<BlobChunk>&)> fetch;
    /// Called often during long work.
    std::function<void()> meanwhile;
  };

  /// Removes what has not been used for a month.
  explicit HostCache(Sender sender);
  HostCache(const HostCache&) = delete;
  HostCache& operator=(const HostCache&) = delete;
  ~HostCache();

  /// Fetches what it lacks. False if the sender has given up. Throws `Error` for content that is not what was
  /// promised.
  bool obtain(const std::vector<SentFile>& files);
  std::string path_of(const SentFile& file) const;
  /// A folder in which files that have been obtained lie under their own paths. It is this object's own, and
  /// goes with it unless tasks have written there.
  std::string arrange(const std::vector<SentFile>& files);

 private:
  Fd lock_folder() const;
  bool fetch(const std::vector<const SentFile*>& missing) const;

  Sender sender_;
  std::string folder_;
  std::uint64_t token_;
  std::set<std::string> links_;
};

/// Whether the file is there, with this content.
bool has_content(const std::string& path, BlobRef blob_ref, FunctionRef<void()> meanwhile);

}  // namespace fanfold::detail

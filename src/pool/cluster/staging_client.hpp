#pragma once

#include "pool/pool_spec.hpp"
#include "staging/host_cache.hpp"
#include "staging/staging_spec.hpp"

namespace fanfold::detail {

/// Gets an agent's host what its jobs need from the coordinator's: code, files, and a place for tasks'
/// folders.
class StagingClient {
 public:
  explicit StagingClient(HostCache::Sender sender) : sender_(std::move(sender)) {}
  StagingClient(const StagingClient&) = delete;
  StagingClient& operator=(const StagingClient&) = delete;
  ~StagingClient();

  /// Empty if the pool has closed meanwhile.
  SharedBlobs obtain(const std::vector<BlobRef>& blob_refs);
  /// Points the staging spec at this host's own folders, where it lacks the caller's. False if the job has
  /// ended meanwhile.
  bool prepare(StagingSpec& staging_spec);

 private:
  HostCache& cache();

  HostCache::Sender sender_;
  std::optional<HostCache> cache_;
  /// For attempts, once a job has needed it.
  std::string scratch_;
};

}  // namespace fanfold::detail

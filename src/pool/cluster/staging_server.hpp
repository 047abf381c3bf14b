// Serves what hosts may fetch from their coordinator: the pool's code, and the input files of its open jobs.
#pragma once

#include <unordered_map>

#include "pool/job_rotation.hpp"
#include "pool/pool_spec.hpp"
#include "staging/host_cache.hpp"

namespace fanfold::detail {

class StagingServer {
 public:
  void add(const SharedBlobs& code) { code_.insert(code.begin(), code.end()); }
  void add(JobId job, SentFiles inputs);
  void remove(JobId job) { job_files_.erase(job); }
  const SharedBlobs& code() const { return code_; }

  /// Returns nothing if the chunk's job has ended.
  std::optional<Blob> read_chunk(const BlobChunk& chunk) const;

 private:
  struct JobFiles {
    SentFiles inputs;
    std::unordered_map<std::uint64_t, std::size_t> by_digest;
  };

  SharedBlobs code_;
  std::map<JobId, JobFiles> job_files_;
};

}  // namespace fanfold::detail

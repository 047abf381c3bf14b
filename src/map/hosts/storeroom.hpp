#pragma once

#include <unordered_map>

#include "map/dispatcher.hpp"
#include "map/pool_spec.hpp"
#include "staging/host_cache.hpp"

namespace fanfold::detail {

/// What hosts may ask their coordinator for: the pool's code, and the files of its open jobs.
class Storeroom {
 public:
  void add(const Stock& code) { code_.insert(code.begin(), code.end()); }
  void add(JobId job, SentFiles inputs);
  void remove(JobId job) { shelves_.erase(job); }
  const Stock& code() const { return code_; }

  /// Nothing if its job has ended.
  std::optional<Blob> cut(const Cutting& cutting) const;

 private:
  struct JobFiles {
    SentFiles inputs;
    std::unordered_map<std::uint64_t, std::size_t> by_digest;
  };

  Stock code_;
  std::map<JobId, JobFiles> shelves_;
};

}  // namespace fanfold::detail

#pragma once

#include "map/pool_spec.hpp"
#include "staging/host_cache.hpp"
#include "staging/workplace.hpp"

namespace fanfold::detail {

/// Gets an agent's host what its jobs need from the coordinator's: code, files, and a place for tasks'
/// folders.
class Outfitter {
 public:
  explicit Outfitter(HostCache::Sender sender) : sender_(std::move(sender)) {}
  Outfitter(const Outfitter&) = delete;
  Outfitter& operator=(const Outfitter&) = delete;
  ~Outfitter();

  /// Empty if the pool has closed meanwhile.
  Stock obtain(const std::vector<Parcel>& parcels);
  /// Points the workplace at this host's own folders, where it lacks the caller's. False if the job has ended
  /// meanwhile.
  bool prepare(Workplace& workplace);

 private:
  HostCache& cache();

  HostCache::Sender sender_;
  std::optional<HostCache> cache_;
  /// For attempts, once a job has needed it.
  std::string scratch_;
};

}  // namespace fanfold::detail

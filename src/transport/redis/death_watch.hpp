// Detects the deaths of members on this machine at once, where missing heartbeats would take a liveness
// period.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "base/fd.hpp"
#include "transport/member_id.hpp"

namespace fanfold::detail {

/// Equal for processes that see each other under the same process ids. Zero if that cannot be told.
std::uint64_t process_scope();

/// Calls `on_death` from a thread of its own. Each member watches only the few local members whose ids follow
/// its own, so the cost does not grow with the job.
class DeathWatch {
 public:
  DeathWatch(MemberId me, std::function<void(MemberId)> on_death);
  DeathWatch(const DeathWatch&) = delete;
  DeathWatch& operator=(const DeathWatch&) = delete;
  ~DeathWatch();

  void add(MemberId member, pid_t process);
  void remove(MemberId member);

 private:
  void run();

  MemberId me_;
  std::function<void(MemberId)> on_death_;
  Fd change_;
  std::mutex mutex_;
  std::map<MemberId, pid_t> processes_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace fanfold::detail

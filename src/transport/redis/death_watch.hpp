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

/// Tells, from a thread of its own, of the deaths of members on this machine. It watches only the few that
/// follow this member, as each of the others does.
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

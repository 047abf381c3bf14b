#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/fd.hpp"

namespace fanfold::detail {

/// The sole right to write in a run folder. It needs no file locks.
///
/// Leases are files named by a generation, and the highest counts. A contender claims the next with
/// link(), which one alone can win. A released lease is emptied, not removed, so generations never go back.
class Lease {
 public:
  /// Throws `JournalError`, naming the holder, if the folder is in use. `title` is what that message calls a
  /// folder that is no run folder.
  explicit Lease(std::string folder, const std::optional<std::string>& title = std::nullopt);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  /// Asks the file system, and throws `JournalError` if the lease is gone.
  void confirm();
  /// Cheap enough for every write: it asks the file system only if renewal is overdue.
  bool held() noexcept;

 private:
  void acquire(const std::string& draft);
  bool claim(const std::string& draft, std::uint64_t generation);
  /// Returns 0 or the cause of failure.
  int renew() noexcept;
  void renew_until_released();
  void release() noexcept;

  std::string folder_;
  std::string title_;
  std::string path_;
  std::string successor_path_;
  Fd file_;
  double period_seconds_ = 0;
  std::atomic<double> renewed_at_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  bool released_ = false;
  std::thread renewer_;
};

/// Who holds the folder. It writes nothing, so it judges another host's lease by this host's clock.
std::optional<std::string> lease_holder(const std::string& folder);

}  // namespace fanfold::detail

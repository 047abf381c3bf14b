#include "journal/lease.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <ctime>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "journal/folder.hpp"
#include "journal/holder.hpp"
#include "os/process.hpp"

namespace fanfold::detail {
namespace {

constexpr std::string_view draft_prefix = "draft-";
constexpr double abandoned_draft_seconds = 3600;
constexpr Duration exit_timeout = 5s;
constexpr int max_claims = 100;

double seconds_of(const timespec& time) {
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double seconds_on(clockid_t clock) {
  timespec now{};
  ::clock_gettime(clock, &now);
  return seconds_of(now);
}

double modified_at(const Fd& file, const std::string& path) {
  struct stat status {};
  if (::fstat(file.get(), &status) != 0) throw_errno("examine " + path);
  return seconds_of(status.st_mtim);
}

std::string path_of(const std::string& folder, std::uint64_t generation) {
  return fmt::format("{}/{}", leases_path(folder), generation);
}

/// Returns 0 if the name is not that of a lease file.
std::uint64_t generation_of(const std::string& name) {
  const std::uint64_t generation = parse_number<std::uint64_t>(name).value_or(0);
  return name == std::to_string(generation) ? generation : 0;
}

std::uint64_t latest_generation(const std::string& folder) {
  std::uint64_t latest = 0;
  for (const std::string& name : names_in(leases_path(folder)))
    latest = std::max(latest, generation_of(name));
  return latest;
}

/// A lease that is in force.
struct ActiveLease {
  std::string holder;
  Holder::Life life = Holder::Life::unknown;
  double seconds_left = 0;
};

std::optional<ActiveLease> active_lease_of(const std::string& path, double now) {
  // Opening, unlike stat(), makes NFS fetch fresh attributes.
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 1024> line{};
  const ssize_t size = file ? ::read(file.get(), line.data(), line.size()) : -1;
  if (size == 0 || (size < 0 && (errno == ENOENT || errno == ESTALE))) return std::nullopt;
  if (size < 0) throw_errno("read " + path);

  const auto holder = Holder::parse({line.data(), static_cast<std::size_t>(size)});
  const double period =
      holder ? 1e-3 * static_cast<double>(holder->period_ms) : to_seconds(liveness_period());
  ActiveLease lease{holder ? holder->name() : "an unknown process",
                    holder ? holder->life() : Holder::Life::unknown, modified_at(file, path) + period - now};
  const bool lapsed = lease.life == Holder::Life::unknown && lease.seconds_left < 0;
  if (lapsed || lease.life == Holder::Life::dead) return std::nullopt;
  return lease;
}

void require_free(const std::string& folder, const std::string& title, std::uint64_t generation, double now) {
  auto lease = active_lease_of(path_of(folder, generation), now);
  // A run that is started right after `kill -9` may find the previous holder still exiting.
  const TimePoint deadline = Clock::now() + exit_timeout;
  while (lease && lease->life == Holder::Life::dying && Clock::now() < deadline) {
    std::this_thread::sleep_for(2ms);
    lease = active_lease_of(path_of(folder, generation), now);
  }
  if (!lease) return;
  std::string message = fmt::format("{} is in use by {}: wait for that run, end it, or choose another folder",
                                    title, lease->holder);
  if (lease->life == Holder::Life::unknown) {
    message +=
        fmt::format(". If that process is dead, the folder is free in {:.0f} s", lease->seconds_left + 0.5);
  }
  throw JournalError(message);
}

void remove_earlier(const std::string& folder, std::uint64_t generation, double now) {
  for (const std::string& name : names_in(leases_path(folder))) {
    const std::string path = fmt::format("{}/{}", leases_path(folder), name);
    struct stat status {};
    const bool superseded = generation_of(name) != 0 && generation_of(name) < generation;
    const bool abandoned = name.starts_with(draft_prefix) && ::stat(path.c_str(), &status) == 0 &&
                           now - seconds_of(status.st_mtim) > abandoned_draft_seconds;
    if (superseded || abandoned) ::unlink(path.c_str());
  }
}

/// Returns 0 if `path` names the open file, or else why not.
int check_same_file(const std::string& path, const Fd& file) noexcept {
  struct stat named {};
  struct stat opened {};
  if (::stat(path.c_str(), &named) != 0 || ::fstat(file.get(), &opened) != 0) return errno;
  return named.st_ino == opened.st_ino && opened.st_nlink > 0 ? 0 : ENOENT;
}

}  // namespace

Lease::Lease(std::string folder, const std::optional<std::string>& title)
    : folder_(std::move(folder)),
      title_(title.value_or("the run folder " + folder_)),
      period_seconds_(to_seconds(liveness_period())) {
  make_folder(leases_path(folder_));
  const std::string draft = fmt::format("{}/{}{:016x}", leases_path(folder_), draft_prefix, random_bits());
  try {
    acquire(draft);
    ::unlink(draft.c_str());
    renewer_ = start_thread("fanfold-lease", [this] { renew_until_released(); });
  } catch (...) {
    release();
    ::unlink(draft.c_str());
    throw;
  }
}

Lease::~Lease() {
  {
    const std::lock_guard lock(mutex_);
    released_ = true;
  }
  wake_.notify_one();
  renewer_.join();
  release();
}

void Lease::acquire(const std::string& draft) {
  const std::string action = "write in " + title_;
  file_ = checked_fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), action);
  write_all(file_.get(), bytes_of(Holder::this_process().line()), action);
  if (::fsync(file_.get()) != 0) throw_errno(action);

  for (int attempt = 0; attempt < max_claims; ++attempt) {
    // The draft's time stamp reads the file system's clock, so hosts need not agree on the time.
    if (::futimens(file_.get(), nullptr) != 0) throw_errno(action);
    const double now = modified_at(file_, draft);
    const std::uint64_t latest = latest_generation(folder_);
    require_free(folder_, title_, latest, now);
    if (claim(draft, latest + 1)) return remove_earlier(folder_, latest + 1, now);
  }
  throw JournalError(fmt::format("{} keeps changing hands: choose a folder for each run", title_));
}

bool Lease::claim(const std::string& draft, std::uint64_t generation) {
  path_ = path_of(folder_, generation);
  successor_path_ = path_of(folder_, generation + 1);
  const int cause = ::link(draft.c_str(), path_.c_str()) == 0 ? 0 : errno;
  // NFS may report failure for a link that it made, if the first reply was lost.
  if (cause != 0 && check_same_file(path_, file_) != 0) {
    if (cause == EEXIST) return false;
    throw_errno(fmt::format("link {} ({} needs a file system with hard links)", path_, title_), cause);
  }
  // A slow contender may have created a generation that was already used and removed.
  if (latest_generation(folder_) != generation) {
    ::unlink(path_.c_str());
    return false;
  }
  // NFS keeps a removed file as .nfsXXXX while it is open, so close the draft and open the lease by its own
  // name.
  const std::string action = "open " + path_;
  file_ = checked_fd(::open(path_.c_str(), O_WRONLY | O_CLOEXEC), action);
  confirm();
  return true;
}

int Lease::renew() noexcept {
  // This clock keeps running while the machine is suspended, as the contenders' clocks do.
  const double began = seconds_on(CLOCK_BOOTTIME);
  if (::futimens(file_.get(), nullptr) != 0) return errno;
  if (const int cause = check_same_file(path_, file_); cause != 0) return cause;
  if (::access(successor_path_.c_str(), F_OK) == 0) return ENOENT;
  renewed_at_ = began;
  return 0;
}

void Lease::confirm() {
  const int cause = renew();
  if (cause == 0) return;
  renewed_at_ = -period_seconds_;
  if (cause != ENOENT && cause != ESTALE) throw_errno("renew the lease " + path_, cause);
  const auto holder = lease_holder(folder_);
  throw JournalError(
      fmt::format("this run has lost its lease on {}: {}. What it saved until then stays as it is", folder_,
                  holder ? *holder + " took the folder over" : "the folder was removed or taken over"));
}

bool Lease::held() noexcept {
  return seconds_on(CLOCK_BOOTTIME) - renewed_at_ < period_seconds_ / 2 || renew() == 0;
}

void Lease::renew_until_released() {
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, from_seconds(period_seconds_ / 6), [this] { return released_; })) renew();
}

void Lease::release() noexcept {
  // Truncation works even on a full disk. If it fails all the same, date the file 1970, so that other hosts
  // see the lease as expired.
  if (file_ && ::ftruncate(file_.get(), 0) != 0) {
    const std::array<timespec, 2> long_ago{};
    ::futimens(file_.get(), long_ago.data());
  }
  file_.reset();
}

std::optional<std::string> lease_holder(const std::string& folder) {
  const auto lease = active_lease_of(path_of(folder, latest_generation(folder)), seconds_on(CLOCK_REALTIME));
  if (!lease) return std::nullopt;
  return lease->holder;
}

}  // namespace fanfold::detail

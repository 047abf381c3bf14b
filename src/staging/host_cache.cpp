#include "staging/host_cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <set>
#include <thread>

#include "base/hash.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "fanfold/error.hpp"

namespace fanfold::detail {
namespace {

constexpr std::uint64_t most_bytes_at_once = 8U << 20U;
constexpr std::chrono::days time_to_keep{30};
constexpr std::string_view entry_prefix = "sent-";

void touch(const std::string& path) { ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }

/// A file that gets its name once it is whole and right.
class Arrival {
 public:
  Arrival(const SentFile& file, std::string path)
      : file_(file), path_(std::move(path)), draft_(text("{}.{:016x}", path_, random_bits())) {
    const mode_t mode = file.is_executable ? 0555 : 0444;
    descriptor_ = checked_fd(::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), action());
  }
  Arrival(const Arrival&) = delete;
  Arrival& operator=(const Arrival&) = delete;
  ~Arrival() { ::unlink(draft_.c_str()); }

  void add(const Blob& part) {
    hasher_.add(part);
    write_all(descriptor_.get(), part.view(), action());
  }
  void finish() {
    descriptor_.reset();
    if (hasher_.digest() != file_.parcel.digest)
      throw Error(text("the file {} has changed since the run began", file_.path));
    if (::rename(draft_.c_str(), path_.c_str()) != 0) throw_errno(action());
  }

 private:
  std::string action() const { return text("keep {} as {} (FANFOLD_CACHE)", file_.path, path_); }

  const SentFile& file_;
  std::string path_;
  std::string draft_;
  Fd descriptor_;
  Hasher hasher_;
};

}  // namespace

bool has_content(const std::string& path, Parcel parcel, FunctionRef<void()> meanwhile) {
  struct stat status {};
  const bool may_have = ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
                        static_cast<std::uint64_t>(status.st_size) == parcel.size &&
                        ::access(path.c_str(), R_OK) == 0;
  return may_have && parcel_of_file(path, meanwhile) == parcel;
}

HostCache::HostCache(Sender sender)
    : sender_(std::move(sender)),
      folder_(std::filesystem::absolute(
          setting("FANFOLD_CACHE")
              .value_or(text("{}/fanfold-cache-{}", setting("TMPDIR").value_or("/tmp"), ::geteuid())))),
      token_(random_bits()) {
  struct stat status {};
  if ((::mkdir(folder_.c_str(), S_IRWXU) != 0 && errno != EEXIST) || ::lstat(folder_.c_str(), &status) != 0)
    throw_errno(text("make the folder {} (FANFOLD_CACHE)", folder_));
  if (status.st_uid != ::geteuid() ||
      (S_ISDIR(status.st_mode) && (status.st_mode & (S_IWGRP | S_IWOTH)) != 0))
    throw Error(text("others can write to {}, where code is kept; name a folder of your own in FANFOLD_CACHE",
                     folder_));
  const auto expired = std::filesystem::file_time_type::clock::now() - time_to_keep;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    std::error_code gone;
    if (entry.path().filename().string().starts_with(entry_prefix) && entry.last_write_time(gone) < expired)
      std::filesystem::remove_all(entry, gone);
  }
}

HostCache::~HostCache() {
  for (const std::filesystem::path link : links_) {
    ::unlink(link.c_str());
    for (auto above = link.parent_path();
         above.string().size() > folder_.size() && ::rmdir(above.c_str()) == 0;)
      above = above.parent_path();
  }
}

std::string HostCache::path_of(const SentFile& file) const {
  return text("{}/{}{:016x}-{}{}", folder_, entry_prefix, file.parcel.digest, file.parcel.size,
              file.is_executable ? "x" : "");
}

// The ranks of one host take turns, so that one fetches for all. Nothing else rests on the lock.
Fd HostCache::await_turn() const {
  Fd lock(::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const TimePoint end = Clock::now() + 10 * liveness_period();
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && Clock::now() < end) {
    sender_.meanwhile();
    std::this_thread::sleep_for(2ms);
  }
  return lock;
}

// The content is read again, since a task may have written through its link.
bool HostCache::obtain(const std::vector<SentFile>& files) {
  const auto is_here = [this](const SentFile* file) {
    touch(path_of(*file));
    return has_content(path_of(*file), file->parcel, sender_.meanwhile);
  };
  std::vector<const SentFile*> missing;
  std::set<std::string> seen;
  for (const SentFile& file : files) {
    if (seen.insert(path_of(file)).second && !is_here(&file)) missing.push_back(&file);
  }
  if (missing.empty()) return true;
  const Fd turn = await_turn();
  std::erase_if(missing, is_here);
  return fetch(missing);
}

bool HostCache::fetch(const std::vector<const SentFile*>& missing) const {
  std::optional<Arrival> arrival;
  std::size_t asked = 0;
  std::uint64_t offset = 0;
  for (std::size_t arrived = 0; arrived < missing.size();) {
    std::vector<Cutting> cuttings;
    for (std::uint64_t room = most_bytes_at_once; room > 0 && asked < missing.size();) {
      const Parcel parcel = missing[asked]->parcel;
      const std::uint64_t size = std::min(room, parcel.size - offset);
      cuttings.push_back({parcel.digest, offset, size});
      room -= size;
      offset = offset + size == parcel.size ? 0 : offset + size;
      if (offset == 0) ++asked;
    }
    const std::optional<std::vector<Blob>> parts = sender_.fetch(cuttings);
    if (!parts) return false;
    for (std::size_t at = 0; at < cuttings.size(); ++at) {
      const SentFile& file = *missing[arrived];
      if (!arrival) arrival.emplace(file, path_of(file));
      arrival->add(parts->at(at));
      if (cuttings[at].offset + cuttings[at].size < file.parcel.size) continue;
      arrival->finish();
      arrival.reset();
      ++arrived;
    }
  }
  return true;
}

std::string HostCache::arrange(const std::vector<SentFile>& files) {
  Hasher hasher(token_);
  for (const SentFile& file : files) hasher.add(bytes_of(text("{}\n{}\n", file.path, path_of(file))));
  std::string tree = text("{}/{}{:016x}", folder_, entry_prefix, hasher.digest());
  for (const SentFile& file : files) {
    const std::filesystem::path place = text("{}/{}", tree, file.path);
    std::error_code missing;
    if (std::filesystem::equivalent(place, path_of(file), missing)) continue;
    std::filesystem::create_directories(place.parent_path());
    ::unlink(place.c_str());
    std::filesystem::create_hard_link(path_of(file), place);
    links_.insert(place);
  }
  touch(tree);
  return tree;
}

}  // namespace fanfold::detail

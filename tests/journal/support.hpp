// The fixture and helpers of the tests that need a run folder.
#pragma once

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <thread>

#include "base/clock.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "journal/folder.hpp"
#include "journal/journal.hpp"
#include "temporary_folder.hpp"

namespace fanfold::detail {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr std::size_t mebibyte = 1U << 20U;

/// Thousands of syncs are slow on a busy disk, so the tests work in memory where there is room.
inline std::string scratch_space() {
  std::error_code error;
  const auto space = std::filesystem::space("/dev/shm", error);
  const bool usable = !error && space.available > 512 * mebibyte && ::access("/dev/shm", W_OK) == 0;
  return usable ? "/dev/shm/" : testing::TempDir();
}

/// A test with a run folder of its own, which does not exist yet.
class RunFolderTest : public testing::Test {
 protected:
  const TemporaryFolder scratch{scratch_space()};
  const std::string root = scratch.path();
  std::string folder = scratch / "run";
  RunIdentity identity{{{"the fold", "mean", false, true}, {"the function", "0123abcd", true, false}}, 42};
};

/// Sets an environment variable until the end of the scope.
class ScopedSetting {
 public:
  ScopedSetting(const char* name, const char* value) : name_(name) {
    if (const char* previous = std::getenv(name)) previous_ = previous;
    ::setenv(name, value, 1);
  }
  ScopedSetting(const ScopedSetting&) = delete;
  ScopedSetting& operator=(const ScopedSetting&) = delete;
  ~ScopedSetting() { previous_ ? ::setenv(name_, previous_->c_str(), 1) : ::unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> previous_;
};

inline Blob blob_of(std::string_view content) { return Blob::copy(bytes_of(content)); }

/// The body and then each attachment.
inline std::vector<std::string> parts_of(const Packet& packet) {
  std::vector<std::string> parts{std::string(chars_of(packet.body.view()))};
  for (const Blob& attachment : packet.attachments) parts.emplace_back(chars_of(attachment.view()));
  return parts;
}

/// The piece's body names its range, so that a test notices content from another piece.
inline Piece piece_of(Range range, std::size_t attached_bytes = 0) {
  Piece piece{range, {blob_of(fmt::format("<results {}..{}>", range.lo, range.hi))}};
  const auto letter = static_cast<char>('a' + range.lo % 26);
  if (attached_bytes > 0) piece.content.attachments.push_back(blob_of(std::string(attached_bytes, letter)));
  return piece;
}

inline InputMark mark_at(Index count) { return {count, ~count * 0x9E3779B97F4A7C15U}; }

inline void overwrite(const std::string& path, std::string_view content) {
  replace_file(path, bytes_of(content), false);
}

inline std::vector<std::string> files_in(const std::string& folder) {
  std::vector<std::string> paths;
  for (const std::string& name : names_in(folder)) {
    if (name != "." && name != "..") paths.push_back(fmt::format("{}/{}", folder, name));
  }
  return paths;
}

template <class Thrown = JournalError>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline bool eventually(const std::function<bool()>& reached) {
  for (const TimePoint deadline = Clock::now() + 20s; Clock::now() < deadline;
       std::this_thread::sleep_for(1ms)) {
    if (reached()) return true;
  }
  return false;
}

/// The child exits with what `body` returns, or 99 if it throws, and never outlives its deadline.
inline pid_t start_child(const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child != 0) return child;
  ::alarm(30);
  try {
    ::_exit(body());
  } catch (...) {
    ::_exit(99);
  }
}

/// The exit status, or minus the signal.
inline int wait_for(pid_t child) {
  int status = 0;
  ::waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace fanfold::detail

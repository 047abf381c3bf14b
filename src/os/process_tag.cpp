#include "os/process_tag.hpp"

#include <sys/resource.h>

#include "base/hash.hpp"
#include "os/process.hpp"

// The tag is stored as the soft limit on file locks (RLIMIT_LOCKS): children inherit that limit, other
// processes can read it, and Linux does not enforce it.
namespace fanfold::detail {
namespace {

// The two highest bits of a family are 01, which distinguishes a tag from any real limit and from
// "unlimited".
constexpr unsigned random_bits_of_family = 30;
constexpr std::uint32_t first_family = 1U << random_bits_of_family;

}  // namespace

std::uint32_t fresh_family() {
  return first_family + static_cast<std::uint32_t>(random_bits() % first_family);
}

void set_process_tag(ProcessTag tag) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_LOCKS, &limit) != 0) return;
  limit.rlim_cur = rlim_t{tag.family} << 32U | tag.runner;
  ::setrlimit(RLIMIT_LOCKS, &limit);
}

std::optional<ProcessTag> process_tag_of(pid_t process) {
  rlimit limit{};
  if (::prlimit(process, RLIMIT_LOCKS, nullptr, &limit) != 0) return std::nullopt;
  const auto family = static_cast<std::uint32_t>(limit.rlim_cur >> 32U);
  if (family >> random_bits_of_family != 1) return std::nullopt;
  return ProcessTag{family, static_cast<std::uint32_t>(limit.rlim_cur)};
}

void kill_family(std::uint32_t family) {
  for (const pid_t process : all_processes()) {
    const std::optional<ProcessTag> tag = process_tag_of(process);
    if (tag && tag->family == family) kill_tree(process);
  }
}

}  // namespace fanfold::detail

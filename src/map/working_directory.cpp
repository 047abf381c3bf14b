#include "map/working_directory.hpp"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/fd.hpp"

namespace fanfold::detail {
namespace {

std::string entered;
std::string stand_in;

}  // namespace

std::string current_directory() {
  std::array<char, PATH_MAX> path;  // NOLINT(*-member-init): filled by the kernel
  return ::getcwd(path.data(), path.size()) != nullptr ? path.data() : "";
}

void enter_directory(const std::string& path) {
  if (path.empty() || path == entered) return;
  if (::chdir(path.c_str()) != 0 && (errno != ENOENT || ::chdir(stand_in.c_str()) != 0))
    throw_errno("enter the caller's directory " + path);
  entered = path;
}

void tolerate_missing_directories() { stand_in = current_directory(); }

void forget_directory() { entered.clear(); }

}  // namespace fanfold::detail

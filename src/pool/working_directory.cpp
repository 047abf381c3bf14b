#include "pool/working_directory.hpp"

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/fd.hpp"

namespace fanfold::detail {
namespace {

std::string entered;
std::string stand_in;
std::string diversion;
std::string before_diversion;
std::string staged;

}  // namespace

std::string current_directory() {
  std::array<char, PATH_MAX> path;  // NOLINT(*-member-init): filled by the kernel
  return ::getcwd(path.data(), path.size()) != nullptr ? path.data() : "";
}

void enter_directory(const std::string& asked) {
  const std::string& path = diversion.empty() ? asked : diversion;
  if (path.empty() || path == entered) return;
  if (::chdir(path.c_str()) != 0 && (errno != ENOENT || ::chdir(stand_in.c_str()) != 0))
    throw_errno("enter the caller's directory " + path);
  entered = path;
}

void divert_directory(const std::string& path) {
  if (path == diversion) return;
  if (diversion.empty()) before_diversion = current_directory();
  const std::string& target = path.empty() ? before_diversion : path;
  if (::chdir(target.c_str()) != 0 && !path.empty()) throw_errno("enter " + path);
  ::setenv("PWD", target.c_str(), 1);
  entered = diversion = path;
}

const std::string& staged_directory() { return staged; }

void set_staged_directory(const std::string& path) {
  staged = path;
  divert_directory(path);
}

void tolerate_missing_directories() { stand_in = current_directory(); }

void forget_directory() { entered.clear(); }

}  // namespace fanfold::detail

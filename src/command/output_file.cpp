#include "command/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <optional>

#include "base/files.hpp"
#include "base/text.hpp"

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;

/// As in Linux.
constexpr int max_links = 40;

/// /dev/stdout and /dev/fd/N lead to such a path.
std::optional<int> own_descriptor(const fs::path& path) {
  std::error_code ignored;
  if (path.parent_path() != fs::canonical("/proc/self/fd", ignored)) return std::nullopt;
  return parse_number<int>(path.filename().string());
}

}  // namespace

fs::path link_target(const std::string& path) {
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; links < max_links; ++links) {
    const fs::path folder = fs::weakly_canonical(target.parent_path(), error);
    if (!error) target = folder / target.filename();
    const fs::path next = fs::read_symlink(target, error);
    if (error || own_descriptor(target)) break;
    target = target.parent_path() / next;
  }
  return target;
}

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || own_descriptor(link_target(path));
}

void check_writable(const std::string& path) {
  const std::string action = "write " + path;
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) throw_errno(action, EISDIR);
  // A rename would replace a read-only file too. This also finds a loop of links.
  if (::access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw_errno(action);
  if (is_stream(path)) return;
  // Permissions are not enough: root passes every check, but some file systems still refuse. So try to create
  // a file.
  std::string probe = link_target(path).parent_path() / ".fanfold-XXXXXX";
  checked_fd(::mkstemp(probe.data()), action);
  ::unlink(probe.c_str());
}

void write_output_file(const std::string& path, ByteView content, bool durable) {
  const std::string action = "write " + path;
  std::error_code ignored;
  if (!is_stream(path))
    return replace_file(fs::is_symlink(path, ignored) ? link_target(path).string() : path, content, durable);
  if (const std::optional<int> descriptor = own_descriptor(link_target(path)))
    return write_all(*descriptor, content, action);
  write_all(checked_fd(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY), action).get(), content, action);
}

std::string partial_path(std::string path) {
  return path.insert(std::min(path.rfind('.'), path.size()), ".partial");
}

}  // namespace fanfold::detail

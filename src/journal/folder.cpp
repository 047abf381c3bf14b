#include "journal/folder.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "base/files.hpp"
#include "base/text.hpp"

namespace fanfold::detail {

std::string make_run_folder(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    throw JournalError(fmt::format("{} cannot name a run folder: give a path", excerpt(path)));
  }
  try {
    for (std::size_t end = 0; end != std::string::npos;) {
      end = path.find('/', end + 1);
      make_folder(path.substr(0, end));
    }
  } catch (const Error& error) {
    throw JournalError(
        fmt::format("cannot keep a run in {}: {}. Choose another run folder", path, error.what()));
  }
  std::array<char, PATH_MAX> absolute{};
  if (::realpath(path.c_str(), absolute.data()) == nullptr) throw_errno("find the run folder " + path);
  return absolute.data();
}

void make_folder(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return;
  if (::mkdir(path.c_str(), 0777) == 0) return sync_folder(path + "/..");
  const int cause = errno;
  if (cause != EEXIST) throw_errno("make the folder " + path, cause);
  if (!std::filesystem::is_directory(path, ignored)) throw Error(fmt::format("{} is not a folder", path));
}

bool path_exists(const std::string& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) == 0) return true;
  const int cause = errno;
  if (cause != ENOENT && cause != ENOTDIR) throw_errno("look for " + path, cause);
  return false;
}

std::vector<std::string> names_in(const std::string& folder) {
  const std::string action = "list " + folder;
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> listing(::opendir(folder.c_str()), close);
  if (!listing && errno == ENOENT) return {};
  if (!listing) throw_errno(action);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(listing.get());
    if (entry == nullptr && errno != 0) throw_errno(action);
    if (entry == nullptr) return names;
    names.emplace_back(entry->d_name);
  }
}

}  // namespace fanfold::detail

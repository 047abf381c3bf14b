// A map that sends files runs in a *work folder* within the batch job's folder. The work folder holds the
// sent files, and a symbolic link to every other entry of `rootdir/workdir`. Sending therefore changes
// nothing in `rootdir/workdir`, and two jobs may have different versions of a file.
#include "batch/job_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* work_folder = "in/sent/files";

void link_entries(const fs::path& shared, const fs::path& work) {
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(shared, missing)) {
    const fs::path link = work / entry.path().filename();
    if (entry.path().filename() == jobs_folder || fs::is_symlink(link)) continue;
    if (!fs::exists(link)) {
      fs::create_symlink(entry.path(), link);
    } else if (fs::is_directory(link)) {
      link_entries(entry.path(), link);
    }
  }
}

}  // namespace

std::string JobFolder::starting_directory(const JobDescription& description) const {
  return description.sent_files.empty() ? description.directory : file(work_folder);
}

void JobFolder::link_shared_entries(const JobDescription& description) const {
  if (!description.sent_files.empty()) link_entries(description.directory, file(work_folder));
}

void JobFolder::move_written_files_out(const JobDescription& description) const {
  const fs::path work = file(work_folder);
  if (!fs::exists(work)) return;
  const std::set<fs::path> sent(description.sent_files.begin(), description.sent_files.end());
  std::vector<fs::path> written;
  for (const auto& entry : fs::recursive_directory_iterator(work)) {
    const fs::path name = entry.path().lexically_relative(work);
    const bool is_shared_link = entry.is_symlink() && fs::read_symlink(entry) == description.directory / name;
    const bool is_bytecode = std::ranges::find(name, "__pycache__") != name.end();
    const bool has_entries = !entry.is_symlink() && entry.is_directory() && !fs::is_empty(entry);
    if (!is_shared_link && !is_bytecode && !has_entries && !sent.contains(name)) written.push_back(name);
  }
  for (const fs::path& name : written) {
    fs::path target = description.directory / name;
    fs::create_directories(target.parent_path());
    if (fs::is_directory(fs::symlink_status(work / name)) && fs::is_directory(target)) continue;
    while (fs::is_directory(fs::symlink_status(target))) target += "." + description.id;
    fs::rename(work / name, target);
  }
}

}  // namespace fanfold::detail

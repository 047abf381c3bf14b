#include "batch/job_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

namespace fanfold::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* overlay_folder = "in/sent/files";

void link_entries(const fs::path& beneath, const fs::path& above) {
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(beneath, missing)) {
    const fs::path place = above / entry.path().filename();
    if (entry.path().filename() == jobs_folder || fs::is_symlink(place)) continue;
    if (!fs::exists(place)) {
      fs::create_symlink(entry.path(), place);
    } else if (fs::is_directory(place)) {
      link_entries(entry.path(), place);
    }
  }
}

}  // namespace

std::string JobFolder::starting_directory(const JobDescription& description) const {
  return description.sent_files.empty() ? description.directory : file(overlay_folder);
}

void JobFolder::link_shared_entries(const JobDescription& description) const {
  if (!description.sent_files.empty()) link_entries(description.directory, file(overlay_folder));
}

void JobFolder::move_written_files_out(const JobDescription& description) const {
  const fs::path overlay = file(overlay_folder);
  if (!fs::exists(overlay)) return;
  const std::set<fs::path> sent(description.sent_files.begin(), description.sent_files.end());
  std::vector<fs::path> written;
  for (const auto& entry : fs::recursive_directory_iterator(overlay)) {
    const fs::path name = entry.path().lexically_relative(overlay);
    const bool is_link_down = entry.is_symlink() && fs::read_symlink(entry) == description.directory / name;
    const bool is_bytecode = std::ranges::find(name, "__pycache__") != name.end();
    const bool has_entries = !entry.is_symlink() && entry.is_directory() && !fs::is_empty(entry);
    if (!is_link_down && !is_bytecode && !has_entries && !sent.contains(name)) written.push_back(name);
  }
  for (const fs::path& name : written) {
    fs::path target = description.directory / name;
    fs::create_directories(target.parent_path());
    if (fs::is_directory(fs::symlink_status(overlay / name)) && fs::is_directory(target)) continue;
    while (fs::is_directory(fs::symlink_status(target))) target += "." + description.id;
    fs::rename(overlay / name, target);
  }
}

}  // namespace fanfold::detail

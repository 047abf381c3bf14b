#include "batch/overlay.hpp"

#include <filesystem>
#include <set>

#include "base/text.hpp"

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

std::string starting_directory(const JobFolder& folder, const Record& description) {
  return description.has("sent") ? folder.file(overlay_folder) : description["directory"];
}

void lay_over_directory(const JobFolder& folder, const Record& description) {
  if (description.has("sent")) link_entries(description["directory"], folder.file(overlay_folder));
}

void rescue_written_files(const JobFolder& folder, const Record& description) {
  const fs::path overlay = folder.file(overlay_folder);
  if (!fs::exists(overlay)) return;
  const std::vector<std::string> names = description.all("sent");
  const std::set<fs::path> sent(names.begin(), names.end());
  std::vector<fs::path> written;
  for (const auto& entry : fs::recursive_directory_iterator(overlay)) {
    const fs::path name = entry.path().lexically_relative(overlay);
    const bool is_ours =
        entry.is_symlink() || sent.contains(name) || name.parent_path().filename() == "__pycache__";
    if (!is_ours && entry.is_regular_file()) written.push_back(name);
  }
  for (const fs::path& name : written) {
    fs::path target = description["directory"] / name;
    while (fs::exists(fs::symlink_status(target))) target += "." + description["id"];
    fs::create_directories(target.parent_path());
    fs::rename(overlay / name, target);
  }
}

}  // namespace fanfold::detail

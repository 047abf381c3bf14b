#include "map/hosts/outfitter.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/files.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"

namespace fanfold::detail {

Outfitter::~Outfitter() {
  std::error_code ignored;
  if (!scratch_.empty()) std::filesystem::remove_all(scratch_, ignored);
}

HostCache& Outfitter::cache() { return cache_ ? *cache_ : cache_.emplace(sender_); }

Stock Outfitter::obtain(const std::vector<Parcel>& parcels) {
  std::vector<SentFile> files;
  files.reserve(parcels.size());
  for (const Parcel parcel : parcels) files.push_back({.path = "the caller's code", .parcel = parcel});
  Stock stock;
  if (!cache().obtain(files)) return stock;
  for (const SentFile& file : files)
    stock.emplace(file.parcel.digest, Blob::own(open_as_blob(cache().path_of(file)).release()));
  return stock;
}

bool Outfitter::prepare(Workplace& workplace) {
  SentFiles& inputs = workplace.inputs;
  const auto is_shared = [&](const SentFile& file) {
    return has_content(text("{}/{}", inputs.home, file.path), file.parcel, sender_.meanwhile);
  };
  if (!std::ranges::all_of(inputs.files, is_shared)) {
    if (!cache().obtain(inputs.files)) return false;
    inputs.home = cache().arrange(inputs.files);
    workplace.is_staged = true;
  }
  if (workplace.attempts.empty() || ::access(workplace.attempts.c_str(), W_OK) == 0) return true;
  if (scratch_.empty()) {
    std::string path =
        std::filesystem::absolute(setting("TMPDIR").value_or("/tmp")) / "fanfold-attempts-XXXXXX";
    if (::mkdtemp(path.data()) == nullptr) throw_errno("make a folder for tasks in TMPDIR");
    scratch_ = path;
  }
  workplace.attempts = scratch_;
  workplace.sends_back = true;
  return true;
}

}  // namespace fanfold::detail

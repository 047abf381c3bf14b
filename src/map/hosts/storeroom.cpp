#include "map/hosts/storeroom.hpp"

namespace fanfold::detail {

void Storeroom::add(JobId job, SentFiles inputs) {
  if (inputs.files.empty()) return;
  JobFiles& own = shelves_[job] = {std::move(inputs)};
  for (std::size_t at = 0; at < own.inputs.files.size(); ++at)
    own.by_digest.emplace(own.inputs.files[at].parcel.digest, at);
}

std::optional<Blob> Storeroom::cut(const Cutting& cutting) const {
  if (const auto found = code_.find(cutting.digest); found != code_.end())
    return found->second.slice(cutting.offset, cutting.size);
  for (const auto& [job, own] : shelves_) {
    if (const auto found = own.by_digest.find(cutting.digest); found != own.by_digest.end())
      return own.inputs.read(own.inputs.files[found->second], cutting.offset, cutting.size);
  }
  return std::nullopt;
}

}  // namespace fanfold::detail

#pragma once

#include "watch/scene.hpp"

namespace fanfold::detail {

/// The scene's plot or value, in the format that the name ends in. Throws `InvalidInput` if it does not fit
/// that.
std::string download_of(const Scene& scene, std::string_view name);

/// Throws `InvalidInput` unless the name ends in one of those formats.
void check_download_name(std::string_view name);

/// The endings that fit the scene's value.
std::vector<std::string> download_formats(const Scene& scene);

}  // namespace fanfold::detail

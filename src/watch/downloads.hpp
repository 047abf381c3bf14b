#pragma once

#include "watch/status_view.hpp"

namespace fanfold::detail {

/// The status view's plot or value, in the format that the name ends in. Throws `InvalidInput` if it does not
/// fit that.
std::string download_of(const StatusView& view, std::string_view name);

/// Throws `InvalidInput` unless the name ends in one of those formats.
void check_download_name(std::string_view name);

/// The endings that fit the status view's value.
std::vector<std::string> download_formats(const StatusView& view);

}  // namespace fanfold::detail

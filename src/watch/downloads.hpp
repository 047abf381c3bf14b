// Exports the watched value or its plot, for `fanfold watch -o` and for the downloads on the web page.
#pragma once

#include "watch/status_view.hpp"

namespace fanfold::detail {

/// The view's plot or value, in the format that the name's extension selects. Throws `InvalidInput` if the
/// value does not fit that format.
std::string download_of(const StatusView& view, std::string_view name);

/// Throws `InvalidInput` unless the name ends in one of those formats.
void check_download_name(std::string_view name);

/// The file extensions whose formats can hold the view's value.
std::vector<std::string> download_formats(const StatusView& view);

}  // namespace fanfold::detail

// Formats the report of `fanfold status`.
#pragma once

#include <string>

#include "journal/snapshot.hpp"

namespace fanfold::detail {

/// What `fanfold status` prints: whole lines, in which users' text has no control characters.
std::string status_text(const RunStatus& status);

}  // namespace fanfold::detail

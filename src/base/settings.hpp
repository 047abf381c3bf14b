#pragma once

#include <optional>
#include <string>

#include "base/clock.hpp"

namespace fanfold::detail {

/// An environment variable. An empty one counts as unset.
std::optional<std::string> setting(const char* name);

/// The silence after which a member or a lease is lost: `FANFOLD_LIVENESS` seconds, or 30.
Duration liveness_period();

}  // namespace fanfold::detail

#pragma once

#include <string>

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// Bytes that two keys of a dict share if they are equal, as 1, 1.0 and true are. They order a state's
/// leaves. A front end gives an opaque key its identity as the last of its parts.
std::string key_identity(const Value& key);

}  // namespace fanfold::detail

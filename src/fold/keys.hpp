// Defines when two keys of a folded dict are the same key.
#pragma once

#include <string>

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// A byte string that is the same for equal keys, such as 1, 1.0 and true. A state's leaves are sorted by it.
/// For an opaque key, the front end supplies the identity as the key's last part.
std::string key_identity(const Value& key);

}  // namespace fanfold::detail

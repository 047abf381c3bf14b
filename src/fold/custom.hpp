// Converts between the value of a user-defined fold and the state that is sent and stored.
#pragma once

#include "fanfold/value.hpp"

namespace fanfold::detail {

/// The state of a user's fold is its value, encoded in one buffer. Every merge starts from states, so it
/// sees the same values wherever it runs.
Bytes custom_state(const Value& value);
Value custom_value(const Blob& state);

}  // namespace fanfold::detail

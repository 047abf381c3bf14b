#pragma once

#include "fold/state.hpp"

namespace fanfold::detail {

/// The state of one result, with numbers of at least the kind `least`. Throws `InvalidInput` unless the
/// result is a number, an array or a dict of such.
Bytes flatten(const Value& result, NumberKind least);

}  // namespace fanfold::detail

#pragma once

#include <string>
#include <vector>

#include "fold/state.hpp"

namespace fanfold::detail {

struct LeafNumbers {
  NumberKind kind = NumberKind::real;
  Blob data;
};

/// A value of this state's shape, given each leaf's numbers.
Value unflatten(StateView state, const std::vector<LeafNumbers>& leaves);

/// Such as "a number", "an array of shape (2, 3)" or "{'x': a number}".
std::string describe_shape(StateView state);

/// Such as "value['x'][1, 2]". Elements count through all leaves.
std::string describe_element(StateView state, std::size_t element);

/// Whether the extents and the keys are equal. Equal keys may differ in type.
bool have_equal_shapes(StateView a, StateView b);

}  // namespace fanfold::detail

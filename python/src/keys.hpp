// Converts the keys of Python dicts for the built-in folds.
#pragma once

#include "fanfold/value.hpp"
#include "python.hpp"

namespace fanfold::python {

void prepare_keys();

/// The key of a folded dict, with the same `key_identity` as the keys that equal it in Python.
Value to_key(nb::handle key);

}  // namespace fanfold::python

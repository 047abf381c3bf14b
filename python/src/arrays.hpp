#pragma once

#include <optional>

#include "fanfold/value.hpp"
#include "python.hpp"

namespace fanfold::python {

bool is_ndarray(nb::handle object);

/// A view of a row-major NumPy array of plain numbers. Nothing for any other array.
std::optional<Array> borrow_array(nb::handle ndarray);

/// A view of any contiguous buffer.
Blob borrow_bytes(nb::handle object);

/// Whether a blob in a file becomes a private mapping. That suits arguments, which are often only read and
/// soon dropped; a result should not depend on a file.
enum class Files : bool { copy, map };

/// A writable NumPy array that shares nothing.
nb::object make_array(const Array& array, Files files);

}  // namespace fanfold::python

// Converts Python's description of a built-in fold to a `FoldSpec`.
#pragma once

#include <nanobind/stl/string.h>

#include "fold/spec.hpp"
#include "python.hpp"

namespace fanfold::python {

/// `fields` is the result of `_folds.fields_of`.
inline detail::FoldSpec fold_of(nb::handle fields) {
  const auto name = nb::cast<std::string>(fields[0]);
  if (name == "hist") {
    return detail::FoldSpec::histogram(nb::cast<std::int64_t>(fields[1]), nb::cast<double>(fields[2]),
                                       nb::cast<double>(fields[3]));
  }
  return detail::FoldSpec::named(name);
}

}  // namespace fanfold::python

#pragma once

#include "python.hpp"

namespace fanfold::python {

void bind_runner(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_run(nb::module_& module);
void bind_group(nb::module_& module);
void bind_named(nb::module_& module);

}  // namespace fanfold::python

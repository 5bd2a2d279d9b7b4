// The launcher's part of `_native`.
#pragma once

#include <nanobind/nanobind.h>

namespace ninetoothed::python {

void add_launcher(nanobind::module_ &module);

} // namespace ninetoothed::python

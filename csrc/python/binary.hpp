#pragma once

#include "python/reference.hpp"

namespace ninetoothed::python {

// Adds the function behind `ninetoothed.binary` to the module. False if it raised.
bool add_binary(PyObject *module) noexcept;

} // namespace ninetoothed::python

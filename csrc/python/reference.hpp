// Ownership of Python objects, for the code that uses CPython's own interface.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <memory>

namespace ninetoothed::python {

struct DropReference {
    void operator()(PyObject *object) const noexcept { Py_DECREF(object); }
};

// Takes over a new reference, or holds null after a call that raised.
using Reference = std::unique_ptr<PyObject, DropReference>;

// Null if `object` is, so that a chain of look-ups needs one test at its end.
inline Reference attribute(PyObject *object, const char *name) noexcept {
    return Reference(object ? PyObject_GetAttrString(object, name) : nullptr);
}

} // namespace ninetoothed::python

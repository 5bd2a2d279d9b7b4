#include "python/binary.hpp"
#include "python/launcher.hpp"

#include <nanobind/nanobind.h>
#include <ninetoothed.h>

NB_MODULE(_native, module) {
    module.def("last_error", ninetoothed_last_error);
    ninetoothed::python::add_launcher(module);
    if (!ninetoothed::python::add_binary(module.ptr())) {
        throw nanobind::python_error();
    }
}

#include <nanobind/nanobind.h>
#include <ninetoothed.h>

NB_MODULE(_native, module) {
    module.def("last_error", ninetoothed_last_error);
}

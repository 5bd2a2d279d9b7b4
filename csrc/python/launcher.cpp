#include "python/launcher.hpp"

#include "python/dispatcher.hpp"

namespace nb = nanobind;

namespace ninetoothed::python {
namespace {

nb::object take(PyObject *result) {
    if (!result) {
        throw nb::python_error();
    }
    return nb::steal(result);
}

nb::tuple as_tuple(const int64_t *values, int count) {
    nb::list list;
    for (int index = 0; index < count; ++index) {
        list.append(values[index]);
    }
    return nb::tuple(list);
}

nb::tuple describe_array(nb::handle object, const char *name) {
    ArrayView view;
    if (!view.open(object.ptr(), name)) {
        throw nb::python_error();
    }
    const NineToothedArray &array = view.array;
    const char *device = view.meta ? "meta" : array.device == NINETOOTHED_CUDA ? "cuda" : "cpu";
    return nb::make_tuple(device, array.device_index, array.dtype,
                          as_tuple(array.shape, array.ndim), as_tuple(array.strides, array.ndim));
}

nb::tuple gpu_properties(int index) {
    NineToothedGpuProperties gpu;
    if (const NineToothedResult result = ninetoothed_gpu_properties(index, &gpu)) {
        take(raise_result(result));
    }
    return nb::make_tuple(gpu.architecture, gpu.multiprocessors, gpu.shared_memory);
}

nb::object preload(nb::handle object, uintptr_t stream) {
    Operator *body = Callable<Operator>::body_of(object.ptr());
    return take(body ? body->preload(reinterpret_cast<NineToothedStream>(stream)) : nullptr);
}

} // namespace

void add_launcher(nb::module_ &module) {
    module.attr("Operator") = take(Callable<Operator>::create_type("ninetoothed._native.Operator"));
    module.attr("Dispatcher") =
        take(Callable<Dispatcher>::create_type("ninetoothed._native.Dispatcher"));
    module.def(
        "is_array", [](nb::handle object) { return ArrayView::accepts(object.ptr()); },
        nb::arg().none());
    module.def("describe_array", describe_array, nb::arg().none(), nb::arg());
    module.def("gpu_properties", gpu_properties);
    module.def("preload", preload);
}

} // namespace ninetoothed::python

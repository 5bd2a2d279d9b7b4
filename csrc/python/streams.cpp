// Which stream an array's library works on, and the order between two libraries' streams.
#include "python/array_types.hpp"

namespace ninetoothed::python {
namespace {

Reference call_in(const char *module_name, const char *function, int gpu) noexcept {
    const Reference module(PyImport_ImportModule(module_name));
    return Reference(module ? PyObject_CallMethod(module.get(), function, "i", gpu) : nullptr);
}

// `owner` is null after an exception.
bool answers_yes(PyObject *owner, const char *question) noexcept {
    return owner && Reference(PyObject_CallMethod(owner, question, nullptr)).get() == Py_True;
}

// Null, with no exception, if torch has not been imported.
PyObject *torch_cuda() noexcept {
    return PyDict_GetItemString(PyImport_GetModuleDict(), "torch.cuda");
}

// CU_STREAM_LEGACY, which is how DLPack spells the null stream.
uintptr_t as_number(NineToothedStream stream) noexcept {
    return stream ? reinterpret_cast<uintptr_t>(stream) : 1;
}

} // namespace

bool ArrayView::current_stream(NineToothedStream &stream) const noexcept {
    stream = nullptr;
    if (array.device != NINETOOTHED_CUDA) {
        return true;
    }
    if (type_->exchange) {
        return type_->exchange->current_stream(dlpack::cuda, array.device_index, &stream) == 0;
    }
    Reference handle;
    if (library == Library::cupy) {
        const Reference current = call_in("cupy.cuda", "get_current_stream", array.device_index);
        handle = attribute(current.get(), "ptr");
    } else if (library != Library::other && answers_yes(torch_cuda(), "is_initialized")) {
        // An array that only describes itself has no stream to tell. Triton would take torch's.
        const Reference current = call_in("torch.cuda", "current_stream", array.device_index);
        handle = attribute(current.get(), "cuda_stream");
    }
    stream = handle ? PyLong_AsVoidPtr(handle.get()) : nullptr;
    return !PyErr_Occurred();
}

bool ArrayView::order_streams(const ArrayView &other, NineToothedStream stream,
                              Moment moment) const noexcept {
    // The runtime refuses arrays on different devices.
    if (other.array.device != array.device || other.array.device_index != array.device_index) {
        return true;
    }
    NineToothedStream theirs;
    if (!other.current_stream(theirs)) {
        return false;
    }
    // A graph that is being captured cannot wait for work outside it.
    if (as_number(theirs) == as_number(stream) || is_capturing() || PyErr_Occurred()) {
        return !PyErr_Occurred();
    }
    return moment == Moment::before_launch ? other.make_wait(stream) : make_wait(theirs);
}

// `__dlpack__` makes the stream that it is given wait for the work of the array's own library.
bool ArrayView::make_wait(NineToothedStream waiting) const noexcept {
    if (library == Library::described) {
        return true;
    }
    // torch exports no tensor that requires a gradient.
    const Reference exported(library == Library::torch
                                 ? PyObject_CallMethod(object_, "detach", nullptr)
                                 : Py_NewRef(object_));
    const Reference number(exported ? PyLong_FromSize_t(as_number(waiting)) : nullptr);
    return number && export_capsule(exported.get(), number.get());
}

bool ArrayView::is_capturing() const noexcept {
    if (library == Library::cupy) {
        const Reference current = call_in("cupy.cuda", "get_current_stream", array.device_index);
        return answers_yes(current.get(), "is_capturing");
    }
    return answers_yes(torch_cuda(), "is_initialized") &&
           answers_yes(torch_cuda(), "is_current_stream_capturing");
}

} // namespace ninetoothed::python

#include "python/torch.hpp"

#include "core/array.hpp"

#include <initializer_list>

namespace ninetoothed::python::torch {
namespace {

// Parts of torch, which are found once and kept for good. The private ones are what its public
// functions call: those are written in Python, which would show in the time of a small call.
struct Parts {
    PyObject *is_tracing, *count_modes, *increment_version, *forward_ad;
    // Before torch 2.5, `increment_version` took one tensor, and not a sequence.
    bool increments_many;
};

const Parts *find_parts() noexcept {
    static Parts parts = {};
    if (parts.forward_ad) {
        return &parts;
    }
    const Reference native(PyImport_ImportModule("torch._C"));
    Parts found = {};
    const auto find = [&](PyObject *&part, const char *name) {
        return (part = attribute(native.get(), name).release()) != nullptr;
    };
    if (!find(found.is_tracing, "_is_tracing") ||
        !find(found.count_modes, "_len_torch_dispatch_stack") ||
        !find(found.increment_version, "_increment_version") ||
        !(found.forward_ad = PyImport_ImportModule("torch.autograd.forward_ad"))) {
        return nullptr;
    }
    found.increments_many =
        Reference(PyObject_CallFunction(found.increment_version, "(())")) != nullptr;
    PyErr_Clear();
    return &(parts = found);
}

// `torch.jit.trace` records an `autograd.Function` whole, so it misses nothing inside one. That and
// inference mode are where torch turns forward-mode gradients off.
int is_outside_autograd_function() noexcept {
    const Reference native(PyImport_ImportModule("torch._C"));
    for (const char *name : {"_is_fwd_grad_enabled", "is_inference_mode_enabled"}) {
        const Reference answer(native ? PyObject_CallMethod(native.get(), name, nullptr) : nullptr);
        if (answer.get() != Py_False) {
            return answer ? 1 : -1;
        }
    }
    return 0;
}

// 1 if `torch.jit.trace` or `make_fx` would miss the call, 0 if not, or -1 after an exception.
int is_recording(const Parts &parts) noexcept {
    const Reference tracing(PyObject_CallNoArgs(parts.is_tracing));
    if (tracing.get() != Py_False) {
        return tracing ? is_outside_autograd_function() : -1;
    }
    const Reference modes(PyObject_CallNoArgs(parts.count_modes));
    if (const int any = modes ? PyObject_IsTrue(modes.get()) : -1; any != 1) {
        return any;
    }
    const Reference module(PyImport_ImportModule("torch.fx.experimental.proxy_tensor"));
    const Reference mode(module ? PyObject_CallMethod(module.get(), "get_proxy_mode", nullptr)
                                : nullptr);
    return mode ? mode.get() != Py_None : -1;
}

} // namespace

bool is_meta(PyObject *tensor) noexcept {
    static PyObject *const name = PyUnicode_InternFromString("is_meta");
    const Reference answer(PyObject_GetAttr(tensor, name));
    PyErr_Clear();
    return answer.get() == Py_True;
}

bool check_view(PyObject *tensor, const char *name, NineToothedArray &array) noexcept {
    // A slice of a tensor with no storage has its offset for an address. None is this large, and
    // nearly all real addresses are, so few calls have to ask.
    constexpr uintptr_t beyond_any_offset = uintptr_t{1} << 44;
    const auto address = reinterpret_cast<uintptr_t>(array.data);
    if (address != 0 && address < beyond_any_offset) {
        static PyObject *const method = PyUnicode_InternFromString("storage_offset");
        const Reference offset(PyObject_CallMethodNoArgs(tensor, method));
        const uintptr_t elements = offset ? PyLong_AsSize_t(offset.get()) : 0;
        if (PyErr_Occurred()) {
            return false;
        }
        if (elements * core::data_type_size(array.dtype) == address) {
            array.data = nullptr;
        }
    }
    static PyObject *const is_neg = PyUnicode_InternFromString("is_neg");
    const Reference negated(PyObject_CallMethodNoArgs(tensor, is_neg));
    if (negated.get() == Py_True) {
        PyErr_Format(PyExc_ValueError, "`%s` is negated lazily; pass %s.resolve_neg()", name, name);
    }
    return negated.get() == Py_False;
}

bool Call::admit(PyObject *tensor, const char *name) noexcept {
    const Parts *parts = find_parts();
    if (!parts) {
        return false;
    }
    if (!started_) {
        started_ = true;
        if (const int recording = is_recording(*parts); recording != 0) {
            if (recording > 0) {
                PyErr_Format(PyExc_RuntimeError,
                             "torch is tracing, and would leave %s out of the trace; call it from "
                             "a torch.library custom op, such as register_torch makes",
                             function_);
            }
            return false;
        }
        static PyObject *const level_name = PyUnicode_InternFromString("_current_level");
        PyObject *level = PyDict_GetItem(PyModule_GetDict(parts->forward_ad), level_name);
        may_have_tangents_ = !level || PyLong_AsLong(level) >= 0;
    }
    if (!may_have_tangents_) {
        return true;
    }
    const Reference dual(PyObject_CallMethod(parts->forward_ad, "unpack_dual", "(O)", tensor));
    const Reference tangent = attribute(dual.get(), "tangent");
    if (tangent && tangent.get() != Py_None) {
        PyErr_Format(PyExc_RuntimeError,
                     "`%s` has a tangent, but forward-mode autograd cannot follow %s; pass "
                     "%s.detach(), or call it from a torch.autograd.Function that has a jvp",
                     name, function_, name);
    }
    return tangent.get() == Py_None;
}

bool note_write(PyObject *tensor) noexcept {
    const Parts *parts = find_parts();
    if (!parts) {
        return false;
    }
    const Reference argument(parts->increments_many ? PyTuple_Pack(1, tensor) : Py_NewRef(tensor));
    return argument && Reference(PyObject_CallOneArg(parts->increment_version, argument.get()));
}

} // namespace ninetoothed::python::torch

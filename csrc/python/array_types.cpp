#include "python/array_types.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <string_view>

namespace ninetoothed::python {
namespace {

// Whether the type, or one of its bases, is defined in the package or in a module of it.
bool derives_from_package(PyTypeObject *type, std::string_view package) noexcept {
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(type->tp_mro); ++index) {
        const Reference module = attribute(PyTuple_GET_ITEM(type->tp_mro, index), "__module__");
        const char *text = module ? PyUnicode_AsUTF8(module.get()) : nullptr;
        PyErr_Clear();
        if (text && std::string_view(text, std::strcspn(text, ".")) == package) {
            return true;
        }
    }
    return false;
}

const ExchangeApi *find_exchange_api(PyObject *type) noexcept {
    const Reference capsule = attribute(type, "__dlpack_c_exchange_api__");
    const auto *api = static_cast<const ExchangeApi *>(
        capsule ? PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api") : nullptr);
    PyErr_Clear();
    while (api && api->major_version != 1) {
        api = api->previous;
    }
    return api && api->view_object ? api : nullptr;
}

Library find_library(PyTypeObject *type) noexcept {
    for (PyTypeObject *base = type; base; base = base->tp_base) {
        if (std::strcmp(base->tp_name, "numpy.ndarray") == 0) {
            return Library::numpy;
        }
    }
    if (derives_from_package(type, "torch")) {
        return Library::torch;
    }
    return derives_from_package(type, "cupy") ? Library::cupy : Library::other;
}

// These may be set on the instance, so its type says nothing.
bool describes_itself(PyObject *object) noexcept {
    const auto names = {"data_ptr", "shape", "stride", "dtype", "device"};
    return !PyType_Check(object) && std::all_of(names.begin(), names.end(), [&](const char *name) {
        return PyObject_HasAttrString(object, name);
    });
}

} // namespace

const ArrayType *find_type(PyObject *object) noexcept {
    static const ArrayType *known_types = nullptr;
    PyTypeObject *type = Py_TYPE(object);
    for (const ArrayType *known = known_types; known; known = known->next) {
        if (known->type == type) {
            return known;
        }
    }
    auto *type_object = reinterpret_cast<PyObject *>(type);
    if (!PyObject_HasAttrString(type_object, "__dlpack__")) {
        static constexpr ArrayType described = {nullptr, Library::described, nullptr, false,
                                                nullptr};
        return describes_itself(object) ? &described : nullptr;
    }
    // JAX does not mark what it exports as read-only.
    const bool immutable =
        derives_from_package(type, "jaxlib") || derives_from_package(type, "jax");
    const auto *found = new (std::nothrow)
        ArrayType{type, find_library(type), find_exchange_api(type_object), immutable, known_types};
    if (found) {
        Py_INCREF(type_object);
        known_types = found;
    }
    return found;
}

} // namespace ninetoothed::python

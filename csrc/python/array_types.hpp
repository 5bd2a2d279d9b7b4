// Which library an array comes from, going by its type.
#pragma once

#include "core/dlpack.hpp"
#include "python/arrays.hpp"

namespace ninetoothed::python {

namespace dlpack = core::dlpack;

// DLPack's table of C functions, which a type offers as `__dlpack_c_exchange_api__`.
struct ExchangeApi {
    uint32_t major_version, minor_version;
    const ExchangeApi *previous;
    void *managed_tensor_functions[3];
    int (*view_object)(void *object, dlpack::Tensor *tensor);
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
};

// How to read the instances of a type. Each is found once, and keeps its type alive for good.
struct ArrayType {
    PyTypeObject *type;
    Library library;
    const ExchangeApi *exchange;
    bool immutable;
    const ArrayType *next;
};

// Null, with no exception, for an object that is not an array.
const ArrayType *find_type(PyObject *object) noexcept;

} // namespace ninetoothed::python

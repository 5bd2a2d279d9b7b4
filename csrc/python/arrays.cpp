#include "python/arrays.hpp"

#include "core/array.hpp"
#include "core/dlpack.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <string_view>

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

namespace {

// The leading members of NumPy's structs, which are the same in NumPy 1 and 2.
struct NumpyDataType {
    PyObject head;
    PyTypeObject *scalar_type;
    char kind, letter, byte_order, unused;
    int number;
};

struct NumpyArray {
    PyObject head;
    char *data;
    int ndim;
    Py_ssize_t *shape;
    Py_ssize_t *strides;
    PyObject *base;
    NumpyDataType *dtype;
    int flags;
};

constexpr int numpy_writeable = 0x400;

// A DLManagedTensorVersioned.
struct VersionedTensor {
    uint32_t major_version, minor_version;
    void *manager, *deleter;
    uint64_t flags;
    dlpack::Tensor tensor;
};

constexpr uint64_t dlpack_read_only = 1, dlpack_copied = 2;

Reference attribute(PyObject *object, const char *name) noexcept {
    return Reference(object ? PyObject_GetAttrString(object, name) : nullptr);
}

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

// Null, with no exception, for an object that is not an array.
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
        return nullptr;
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

// -1 for a name that is not one of our dtypes. Whatever precedes a dot is ignored.
int data_type_named(const char *name) noexcept {
    constexpr const char *names[core::data_type_count] = {
        "int8",    "int16",   "int32",  "int64",       "uint8",
        "uint16",  "uint32",  "uint64", "float16",     "bfloat16",
        "float32", "float64", "bool",   "float8_e5m2", "float8_e4m3fn"};
    const char *dot = std::strrchr(name, '.');
    const auto *found = std::find(names, std::end(names), std::string_view(dot ? dot + 1 : name));
    return found == std::end(names) ? -1 : static_cast<int>(found - names);
}

int numpy_data_type(const NumpyDataType &dtype) noexcept {
    static_assert(sizeof(long) == 8 && PY_LITTLE_ENDIAN);
    // By NumPy's type number: bool, C's integers, float and double.
    constexpr int8_t common[] = {NINETOOTHED_BOOL,   NINETOOTHED_INT8,   NINETOOTHED_UINT8,
                                 NINETOOTHED_INT16,  NINETOOTHED_UINT16, NINETOOTHED_INT32,
                                 NINETOOTHED_UINT32, NINETOOTHED_INT64,  NINETOOTHED_UINT64,
                                 NINETOOTHED_INT64,  NINETOOTHED_UINT64, NINETOOTHED_FLOAT32,
                                 NINETOOTHED_FLOAT64};
    constexpr int half = 23;
    if (dtype.byte_order == '>') {
        return -1;
    }
    if (static_cast<size_t>(dtype.number) < std::size(common)) {
        return common[dtype.number];
    }
    // The rest are known by name: ml_dtypes adds bfloat16 and float8.
    return dtype.number == half ? NINETOOTHED_FLOAT16 : data_type_named(dtype.scalar_type->tp_name);
}

bool refuse_data_type(PyObject *dtype, const char *name) noexcept {
    PyErr_Format(PyExc_TypeError, "`%s` has dtype %S, which is not supported", name, dtype);
    return false;
}

bool refuse_rank(Py_ssize_t ndim, const char *name) noexcept {
    PyErr_Format(PyExc_ValueError, "`%s` has %zd dimensions, but the most is %d", name, ndim,
                 NINETOOTHED_MAX_NDIM);
    return false;
}

// Replaces the library's exception with its first line: torch appends a C++ backtrace.
bool refuse_export(const char *name) noexcept {
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) {
        return false; // such as KeyboardInterrupt
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    const Reference owned[] = {Reference(type), Reference(value), Reference(traceback)};
    const Reference text(PyObject_Str(value));
    const Reference lines(text ? PyObject_CallMethod(text.get(), "split", "s", "\n") : nullptr);
    if (lines) {
        PyErr_Format(PyExc_TypeError, "`%s` cannot be used as a strided array: %S", name,
                     PyList_GET_ITEM(lines.get(), 0));
    }
    return false;
}

PyObject *exception_for(NineToothedResult result) noexcept {
    switch (result) {
    case NINETOOTHED_BAD_TENSOR_DTYPE:
        return PyExc_TypeError;
    case NINETOOTHED_BAD_PARAM:
    case NINETOOTHED_NULL_POINTER:
    case NINETOOTHED_BAD_TENSOR_SHAPE:
    case NINETOOTHED_BAD_TENSOR_STRIDES:
        return PyExc_ValueError;
    case NINETOOTHED_NOT_IMPLEMENTED:
        return PyExc_NotImplementedError;
    case NINETOOTHED_INSUFFICIENT_WORKSPACE:
        return PyExc_MemoryError;
    default:
        return PyExc_RuntimeError;
    }
}

bool is_meta(PyObject *tensor) noexcept {
    static PyObject *const name = PyUnicode_InternFromString("is_meta");
    const Reference answer(PyObject_GetAttr(tensor, name));
    PyErr_Clear();
    return answer.get() == Py_True;
}

} // namespace

bool ArrayView::accepts(PyObject *object) noexcept {
    return find_type(object) != nullptr;
}

bool ArrayView::open(PyObject *object, const char *name) noexcept {
    type_ = find_type(object);
    if (!type_) {
        PyErr_Format(PyExc_TypeError,
                     "`%s` must be an array (NumPy, torch, CuPy, or anything with __dlpack__), "
                     "not %s",
                     name, Py_TYPE(object)->tp_name);
        return false;
    }
    library = type_->library;
    read_only = type_->immutable;
    meta = false;
    if (library == Library::numpy) {
        return open_numpy(object, name);
    }
    return type_->exchange ? open_exchanged(object, name) : open_capsule(object, name);
}

bool ArrayView::open_numpy(PyObject *object, const char *name) noexcept {
    const auto &source = *reinterpret_cast<NumpyArray *>(object);
    const int dtype = numpy_data_type(*source.dtype);
    if (dtype < 0) {
        return refuse_data_type(&source.dtype->head, name);
    }
    if (source.ndim > NINETOOTHED_MAX_NDIM) {
        return refuse_rank(source.ndim, name);
    }
    const int size = core::data_type_size(dtype);
    for (int axis = 0; axis < source.ndim; ++axis) {
        shape_[axis] = source.shape[axis];
        strides_[axis] = source.strides[axis] >> __builtin_ctz(size);
        if ((source.strides[axis] & (size - 1)) != 0 && shape_[axis] > 1) {
            PyErr_Format(PyExc_ValueError,
                         "`%s` has a stride of %zd bytes, which is not a whole number of %d-byte "
                         "elements; pass a copy",
                         name, source.strides[axis], size);
            return false;
        }
    }
    array = {source.data, NINETOOTHED_CPU, dtype, source.ndim, shape_, strides_, 0};
    read_only = (source.flags & numpy_writeable) == 0;
    return true;
}

bool ArrayView::open_exchanged(PyObject *object, const char *name) noexcept {
    // torch takes a millisecond to refuse a meta tensor, so after the first we ask beforehand.
    static bool meta_seen = false;
    const bool is_torch = library == Library::torch;
    if (is_torch && meta_seen && is_meta(object)) {
        return open_meta(object, name);
    }
    dlpack::Tensor tensor;
    if (type_->exchange->view_object(object, &tensor) != 0) {
        if (!is_torch || meta_seen) {
            return refuse_export(name);
        }
        PyErr_Clear();
        meta_seen = true;
        return open_exchanged(object, name);
    }
    if (!adopt(&tensor, name)) {
        return false;
    }
    if (is_torch && may_be_imaginary_part()) {
        static PyObject *const is_neg = PyUnicode_InternFromString("is_neg");
        const Reference negated(PyObject_CallMethodNoArgs(object, is_neg));
        if (negated.get() == Py_True) {
            PyErr_Format(PyExc_ValueError, "`%s` is negated lazily; pass %s.resolve_neg()", name,
                         name);
        }
        return negated.get() == Py_False;
    }
    return true;
}

// The memory of `z.conj().imag` holds the opposite of its values, and DLPack cannot say so.
bool ArrayView::may_be_imaginary_part() const noexcept {
    for (int axis = array.ndim - 1; axis >= 0; --axis) {
        if (shape_[axis] > 1 && strides_[axis] % 2 != 0) {
            return false;
        }
    }
    return true;
}

bool ArrayView::open_meta(PyObject *object, const char *name) noexcept {
    const Reference dtype = attribute(object, "dtype");
    const Reference spelling(dtype ? PyObject_Str(dtype.get()) : nullptr);
    const Reference shape(spelling ? PyObject_CallMethod(object, "size", nullptr) : nullptr);
    const Reference strides(shape ? PyObject_CallMethod(object, "stride", nullptr) : nullptr);
    const char *text = strides ? PyUnicode_AsUTF8(spelling.get()) : nullptr;
    const Py_ssize_t ndim = text ? PyTuple_Size(shape.get()) : -1;
    if (ndim < 0) {
        return false;
    }
    if (ndim > NINETOOTHED_MAX_NDIM) {
        return refuse_rank(ndim, name);
    }
    for (int axis = 0; axis < ndim; ++axis) {
        shape_[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape.get(), axis));
        strides_[axis] = PyLong_AsLongLong(PyTuple_GetItem(strides.get(), axis));
    }
    array = {nullptr, NINETOOTHED_CPU, data_type_named(text), int32_t(ndim), shape_, strides_, 0};
    meta = true;
    return !PyErr_Occurred() && (array.dtype >= 0 || refuse_data_type(dtype.get(), name));
}

bool ArrayView::open_capsule(PyObject *object, const char *name) noexcept {
    // We launch on CuPy's own stream, so it need not synchronise (-1). Any other library is asked
    // to order its work before the default stream (None), which we then launch on.
    const Reference stream(library == Library::cupy ? PyLong_FromLong(-1) : Py_NewRef(Py_None));
    const Reference method = attribute(object, "__dlpack__");
    const Reference nothing(PyTuple_New(0));
    const Reference keywords(
        Py_BuildValue("{sOs(ii)}", "stream", stream.get(), "max_version", 1, 1));
    if (!method || !nothing || !keywords) {
        return false;
    }
    capsule_.reset(PyObject_Call(method.get(), nothing.get(), keywords.get()));
    if (!capsule_ && PyErr_ExceptionMatches(PyExc_TypeError)) {
        // A library from before DLPack 1.0.
        PyErr_Clear();
        PyDict_DelItemString(keywords.get(), "max_version");
        capsule_.reset(PyObject_Call(method.get(), nothing.get(), keywords.get()));
    }
    if (!capsule_) {
        return refuse_export(name);
    }
    // The capsule is left unconsumed, so that its own destructor frees the tensor.
    if (!PyCapsule_IsValid(capsule_.get(), "dltensor_versioned")) {
        const void *tensor = PyCapsule_GetPointer(capsule_.get(), "dltensor");
        return tensor ? adopt(tensor, name) : refuse_export(name);
    }
    const auto *versioned = static_cast<const VersionedTensor *>(
        PyCapsule_GetPointer(capsule_.get(), "dltensor_versioned"));
    if (versioned->major_version != 1) {
        PyErr_Format(PyExc_TypeError, "`%s` uses DLPack %u, but only DLPack 1 is supported", name,
                     versioned->major_version);
        return false;
    }
    // What is written to a copy would be lost.
    read_only |= (versioned->flags & (dlpack_read_only | dlpack_copied)) != 0;
    return adopt(&versioned->tensor, name);
}

bool ArrayView::adopt(const void *dl_tensor, const char *name) noexcept {
    if (const NineToothedResult result = ninetoothed_array_from_dlpack(dl_tensor, &array)) {
        PyErr_Format(exception_for(result), "`%s`: %s", name, ninetoothed_last_error());
        return false;
    }
    for (int axis = 0; axis < array.ndim; ++axis) {
        shape_[axis] = array.shape[axis];
        strides_[axis] = array.strides ? array.strides[axis] : 0;
        if (library == Library::cupy) {
            // CuPy divides a negative stride in bytes as if it were unsigned.
            const int size = core::data_type_size(array.dtype);
            strides_[axis] = static_cast<int64_t>(uint64_t(strides_[axis]) * size) / size;
        }
    }
    if (!array.strides) {
        core::row_major_strides(array.ndim, shape_, strides_);
    }
    array.shape = shape_;
    array.strides = strides_;
    return true;
}

bool ArrayView::require_writable(const char *name) const noexcept {
    if (read_only) {
        PyErr_Format(PyExc_ValueError, "`%s` is written to, but it is read-only", name);
    }
    return !read_only;
}

bool ArrayView::current_stream(NineToothedStream &stream) const noexcept {
    stream = nullptr;
    if (array.device != NINETOOTHED_CUDA) {
        return true;
    }
    if (type_->exchange) {
        return type_->exchange->current_stream(dlpack::cuda, array.device_index, &stream) == 0;
    }
    if (library != Library::cupy) {
        return true;
    }
    const Reference cuda(PyImport_ImportModule("cupy.cuda"));
    const Reference current(
        cuda ? PyObject_CallMethod(cuda.get(), "get_current_stream", "i", array.device_index)
             : nullptr);
    const Reference handle = attribute(current.get(), "ptr");
    stream = handle ? PyLong_AsVoidPtr(handle.get()) : nullptr;
    return !PyErr_Occurred();
}

int64_t ArrayView::element_count() const noexcept {
    int64_t count = 1;
    for (int axis = 0; axis < array.ndim; ++axis) {
        if (__builtin_mul_overflow(count, shape_[axis], &count)) {
            count = INT64_MAX;
        }
    }
    return count;
}

PyObject *raise_result(NineToothedResult result) noexcept {
    return PyErr_Format(exception_for(result), "%s", ninetoothed_last_error());
}

} // namespace ninetoothed::python

#include "python/arrays.hpp"

#include "core/array.hpp"
#include "python/array_types.hpp"
#include "python/torch.hpp"

#include <algorithm>
#include <cstring>
#include <string_view>

namespace ninetoothed::python {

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

// `value` is null after an exception.
bool read_integer(PyObject *value, int64_t &integer) noexcept {
    integer = value ? PyLong_AsLongLong(value) : -1;
    return integer != -1 || !PyErr_Occurred();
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

} // namespace

bool ArrayView::accepts(PyObject *object) noexcept {
    return find_type(object) != nullptr;
}

bool ArrayView::open(PyObject *object, const char *name) noexcept {
    type_ = find_type(object);
    if (!type_) {
        PyErr_Format(PyExc_TypeError,
                     "`%s` must be an array (NumPy, torch, CuPy, or anything with __dlpack__ or "
                     "with data_ptr, shape, stride, dtype and device), not %s",
                     name, Py_TYPE(object)->tp_name);
        return false;
    }
    library = type_->library;
    object_ = object;
    read_only = type_->immutable;
    meta = false;
    if (library == Library::numpy) {
        return open_numpy(object, name);
    }
    if (library == Library::described) {
        return open_described(object, name);
    }
    const bool opened = type_->exchange ? open_exchanged(object, name) : open_capsule(object, name);
    return opened && (library != Library::torch || meta || torch::check_view(object, name, array));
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
    if (is_torch && meta_seen && torch::is_meta(object)) {
        return open_described(object, name);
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
    return adopt(&tensor, name);
}

bool ArrayView::open_described(PyObject *object, const char *name) noexcept {
    const Reference dtype = attribute(object, "dtype");
    const Reference spelling(dtype ? PyObject_Str(dtype.get()) : nullptr);
    const char *text = spelling ? PyUnicode_AsUTF8(spelling.get()) : nullptr;
    const Reference shape = attribute(text ? object : nullptr, "shape");
    const Reference sizes(shape ? PySequence_Tuple(shape.get()) : nullptr);
    if (!sizes) {
        return refuse_export(name);
    }
    const Py_ssize_t ndim = PyTuple_GET_SIZE(sizes.get());
    if (ndim > NINETOOTHED_MAX_NDIM) {
        return refuse_rank(ndim, name);
    }
    for (int axis = 0; axis < ndim; ++axis) {
        const Reference stride(PyObject_CallMethod(object, "stride", "i", axis));
        if (!read_integer(stride.get(), strides_[axis]) ||
            !read_integer(PyTuple_GET_ITEM(sizes.get(), axis), shape_[axis])) {
            return refuse_export(name);
        }
    }
    array = {nullptr, NINETOOTHED_CPU, data_type_named(text), int32_t(ndim), shape_, strides_, 0};
    return array.dtype >= 0 ? locate_described(object, name) : refuse_data_type(dtype.get(), name);
}

bool ArrayView::locate_described(PyObject *object, const char *name) noexcept {
    const Reference device = attribute(object, "device"), type = attribute(device.get(), "type");
    const char *text = type ? PyUnicode_AsUTF8(type.get()) : nullptr;
    if (!text) {
        return refuse_export(name);
    }
    const std::string_view kind = text;
    if (kind == "meta") {
        return meta = true;
    }
    if (kind != "cpu" && kind != "cuda") {
        PyErr_Format(PyExc_RuntimeError, "`%s` is on %R, which is neither 'cpu' nor 'cuda'", name,
                     type.get());
        return false;
    }
    int64_t address, gpu = 0;
    if (kind == "cuda") {
        const Reference index = attribute(device.get(), "index");
        if (index.get() != Py_None && !read_integer(index.get(), gpu)) {
            return refuse_export(name);
        }
        array.device = NINETOOTHED_CUDA;
        array.device_index = static_cast<int32_t>(std::clamp<int64_t>(gpu, -1, INT32_MAX));
    }
    if (!read_integer(Reference(PyObject_CallMethod(object, "data_ptr", nullptr)).get(), address)) {
        return refuse_export(name);
    }
    array.data = reinterpret_cast<void *>(address);
    return true;
}

Reference ArrayView::export_capsule(PyObject *object, PyObject *stream) noexcept {
    const Reference method = attribute(object, "__dlpack__");
    const Reference nothing(method ? PyTuple_New(0) : nullptr);
    const Reference keywords(
        nothing ? Py_BuildValue("{sOs(ii)}", "stream", stream, "max_version", 1, 1) : nullptr);
    if (!keywords) {
        return nullptr;
    }
    Reference capsule(PyObject_Call(method.get(), nothing.get(), keywords.get()));
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        // A library from before DLPack 1.0.
        PyErr_Clear();
        PyDict_DelItemString(keywords.get(), "max_version");
        capsule.reset(PyObject_Call(method.get(), nothing.get(), keywords.get()));
    }
    return capsule;
}

bool ArrayView::open_capsule(PyObject *object, const char *name) noexcept {
    // We can ask CuPy for its stream, so it need not synchronise (-1). Any other library is asked
    // to order its work before the default stream (None), which then counts as its own.
    const Reference stream(library == Library::cupy ? PyLong_FromLong(-1) : Py_NewRef(Py_None));
    capsule_ = export_capsule(object, stream.get());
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

bool ArrayView::require_elements(const char *name, const char *function) const noexcept {
    if (meta) {
        PyErr_Format(PyExc_ValueError, "`%s` is on the meta device, but %s needs its elements",
                     name, function);
        return false;
    }
    if (library == Library::torch && !array.data && element_count() > 0) {
        PyErr_Format(PyExc_ValueError,
                     "`%s` has no storage, so its data is NULL; pass a tensor that holds its own "
                     "elements, such as a DTensor's to_local()",
                     name);
        return false;
    }
    return true;
}

bool ArrayView::require_writable(const char *name) const noexcept {
    if (read_only) {
        PyErr_Format(PyExc_ValueError, "`%s` is written to, but it is read-only", name);
    }
    return !read_only;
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

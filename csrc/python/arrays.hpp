// Python's arrays as NineToothedArrays, without copies. This needs only CPython and our C
// interface.
//
// A function that returns false or null has set a Python exception. All need the GIL.
#pragma once

#include "python/reference.hpp"

#include <ninetoothed.h>

namespace ninetoothed::python {

// `other` has DLPack. `described` has none, but tells its address and layout as torch does.
enum class Library { numpy, torch, cupy, other, described };

struct ArrayType;

// A view of a NumPy array, a torch tensor or any other array. The caller keeps
// the object alive. The shape and the strides are copies, so the GIL may be released.
class ArrayView {
public:
    // Not `= default`, which would let `ArrayView{}` spend time on zeroes.
    ArrayView() noexcept {}
    ArrayView(const ArrayView &) = delete;
    ArrayView &operator=(const ArrayView &) = delete;

    // Whether `open` knows the object's type. It never raises.
    static bool accepts(PyObject *object) noexcept;

    // `name` is what a message calls the argument.
    bool open(PyObject *object, const char *name) noexcept;

    // These raise ValueError: for an array that has only a shape, and for a read-only one.
    bool require_elements(const char *name, const char *function) const noexcept;
    bool require_writable(const char *name) const noexcept;

    // The stream that the array's library is working on, on the array's device; null on the CPU.
    bool current_stream(NineToothedStream &stream) const noexcept;

    // This array leads a call, which is launched on its `stream`. If `other` is of a library that
    // works on another stream, makes the launch wait for that, or afterwards, that for the launch.
    enum class Moment { before_launch, after_launch };
    bool order_with(const ArrayView &other, NineToothedStream stream,
                    Moment moment) const noexcept {
        const bool same_library = library == other.library && library != Library::other;
        return array.device == NINETOOTHED_CPU || same_library ||
               order_streams(other, stream, moment);
    }

    PyObject *object() const noexcept { return object_; }

    // It saturates rather than overflows.
    int64_t element_count() const noexcept;

    // `strides` is never null.
    NineToothedArray array;
    Library library;
    bool read_only;
    // A tensor on torch's meta device, which is viewed as a CPU array whose data is null.
    bool meta;

private:
    bool open_numpy(PyObject *object, const char *name) noexcept;
    bool open_exchanged(PyObject *object, const char *name) noexcept;
    bool open_described(PyObject *object, const char *name) noexcept;
    bool locate_described(PyObject *object, const char *name) noexcept;
    bool open_capsule(PyObject *object, const char *name) noexcept;
    bool adopt(const void *dl_tensor, const char *name) noexcept;
    static Reference export_capsule(PyObject *object, PyObject *stream) noexcept;

    // In streams.cpp.
    bool order_streams(const ArrayView &other, NineToothedStream stream,
                       Moment moment) const noexcept;
    bool make_wait(NineToothedStream waiting) const noexcept;
    bool is_capturing() const noexcept;

    PyObject *object_;
    const ArrayType *type_;
    Reference capsule_;
    int64_t shape_[NINETOOTHED_MAX_NDIM];
    int64_t strides_[NINETOOTHED_MAX_NDIM];
};

// Raises ninetoothed_last_error() as the exception that suits a failed call's result. Returns null.
PyObject *raise_result(NineToothedResult result) noexcept;

} // namespace ninetoothed::python

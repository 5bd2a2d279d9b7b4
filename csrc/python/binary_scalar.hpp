// A Python number as an operand of a binary operator.
#pragma once

#include "python/reference.hpp"

#include <ninetoothed.h>

namespace ninetoothed::python {

// A function that returns false has set a Python exception.
class BinaryScalar {
public:
    // Takes a bool, an int, a float or a NumPy scalar, and gives `array` the dtype that PyTorch
    // promotes it to beside an array like `partner`.
    bool open(PyObject *object, const char *name, const NineToothedArray &partner) noexcept;

    // Stores the value, once the output is known. The dtype may change, to keep the value whole.
    bool convert(NineToothedBinaryOp op, bool is_right, int output_dtype) noexcept;

    // It has no axes, and is in host memory.
    NineToothedArray array;

private:
    bool convert_to_float(bool keep_precision) noexcept;
    bool convert_to_integer(NineToothedBinaryOp op) noexcept;

    template <typename T>
    void hold(T value) noexcept;

    const char *name_;
    Reference number_;
    alignas(8) char bytes_[8];
};

} // namespace ninetoothed::python

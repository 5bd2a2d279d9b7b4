#include "python/binary_scalar.hpp"

#include "binary/types.hpp"
#include "core/array.hpp"

#include <ninetoothed/detail/elements.hpp>

#include <cmath>
#include <cstring>
#include <limits>

namespace ninetoothed::python {
namespace {

bool is_number(PyObject *object) noexcept {
    return PyLong_Check(object) || PyFloat_Check(object);
}

bool is_numpy_scalar(PyObject *object) noexcept {
    for (PyTypeObject *type = Py_TYPE(object); type != nullptr; type = type->tp_base) {
        // These two would unwrap to a bare count of nanoseconds.
        if (std::strcmp(type->tp_name, "numpy.timedelta64") == 0 ||
            std::strcmp(type->tp_name, "numpy.datetime64") == 0) {
            return false;
        }
        if (std::strcmp(type->tp_name, "numpy.generic") == 0) {
            return true;
        }
    }
    return false;
}

// An integer that a double cannot hold becomes its odd neighbour, from which a narrower float is
// rounded as if from the integer itself. -1 with an exception set if it is too great.
double round_to_odd(PyObject *number) noexcept {
    const double nearest = PyFloat_AsDouble(number);
    if (!PyLong_Check(number) || std::fabs(nearest) < 0x1p53 ||
        detail::bit_cast<uint64_t>(nearest) % 2 != 0) {
        return nearest;
    }
    const Reference rounded(PyFloat_FromDouble(nearest));
    if (!rounded) {
        return -1;
    }
    const auto is = [&](int relation) {
        return PyObject_RichCompareBool(number, rounded.get(), relation) == 1;
    };
    return is(Py_EQ) ? nearest : std::nextafter(nearest, is(Py_GT) ? HUGE_VAL : -HUGE_VAL);
}

// Whether wrapping an operand changes only bits that the result would lose anyway.
bool is_modular(NineToothedBinaryOp op) noexcept {
    return op <= NINETOOTHED_OP_MUL || (op >= NINETOOTHED_OP_AND && op <= NINETOOTHED_OP_XOR);
}

} // namespace

template <typename T>
void BinaryScalar::hold(T value) noexcept {
    array.dtype = detail::data_type_of<T>();
    detail::store(bytes_, value);
}

bool BinaryScalar::open(PyObject *object, const char *name,
                        const NineToothedArray &partner) noexcept {
    name_ = name;
    const bool unwraps = !is_number(object) && is_numpy_scalar(object);
    number_.reset(unwraps ? PyObject_CallMethod(object, "item", nullptr) : Py_NewRef(object));
    if (!number_) {
        return false;
    }
    if (!is_number(number_.get())) {
        PyErr_Format(PyExc_TypeError,
                     "`%s` must be a real number or an array (NumPy, torch, CuPy, or anything with "
                     "__dlpack__), not %s",
                     name, Py_TYPE(object)->tp_name);
        return false;
    }

    int dtype = partner.dtype;
    if (PyFloat_Check(number_.get())) {
        dtype = binary::is_float(dtype) ? dtype : NINETOOTHED_FLOAT32;
    } else if (dtype == NINETOOTHED_BOOL && !PyBool_Check(number_.get())) {
        dtype = NINETOOTHED_INT64;
    }
    array = {bytes_, partner.device, dtype, 0, nullptr, nullptr, partner.device_index};
    return true;
}

bool BinaryScalar::convert(NineToothedBinaryOp op, bool is_right, int output_dtype) noexcept {
    array.device = NINETOOTHED_CPU;
    array.device_index = 0;
    if (array.dtype >= binary::data_type_count) {
        return true; // for the runtime to refuse
    }
    if (binary::is_float(array.dtype)) {
        // As in PyTorch, a factor or a divisor is not rounded to 16 bits first.
        const bool divides = op == NINETOOTHED_OP_DIV || op == NINETOOTHED_OP_FLOOR_DIV;
        return convert_to_float(op == NINETOOTHED_OP_MUL || (divides && is_right));
    }
    if (binary::gives_float(op) && binary::is_float(output_dtype)) {
        array.dtype = output_dtype == NINETOOTHED_FLOAT64 ? output_dtype : NINETOOTHED_FLOAT32;
        return convert_to_float(true);
    }
    return convert_to_integer(op);
}

bool BinaryScalar::convert_to_float(bool keep_precision) noexcept {
    const double value = array.dtype == NINETOOTHED_FLOAT64 ? PyFloat_AsDouble(number_.get())
                                                            : round_to_odd(number_.get());
    if (value == -1 && PyErr_Occurred()) {
        return false;
    }
    // Where 16 bits hold the value, they are used, since one type throughout is fastest.
    const auto hold_half = [&](auto half) {
        if (keep_precision && half != static_cast<float>(value)) {
            hold<float>(value);
        } else {
            hold(half);
        }
    };
    switch (array.dtype) {
    case NINETOOTHED_FLOAT16:
        hold_half(float16(value));
        break;
    case NINETOOTHED_BFLOAT16:
        hold_half(bfloat16(value));
        break;
    case NINETOOTHED_FLOAT32:
        hold<float>(value);
        break;
    default:
        hold(value);
    }
    return true;
}

bool BinaryScalar::convert_to_integer(NineToothedBinaryOp op) noexcept {
    int overflow;
    const long long value = PyLong_AsLongLongAndOverflow(number_.get(), &overflow);
    const int unused_bits = 64 - 8 * core::data_type_size(array.dtype);
    const uint64_t bits = PyLong_AsUnsignedLongLongMask(number_.get());
    const bool negative = overflow < 0 || (overflow == 0 && value < 0);

    const bool is_signed = array.dtype <= NINETOOTHED_INT64;
    bool fits;
    if (is_signed) {
        fits = overflow == 0 && static_cast<int64_t>(bits << unused_bits) >> unused_bits == value;
    } else {
        PyLong_AsUnsignedLongLong(number_.get());
        fits = !PyErr_Occurred() && bits << unused_bits >> unused_bits == bits;
        PyErr_Clear();
    }

    if (fits || is_modular(op)) {
        static_assert(PY_LITTLE_ENDIAN);
        detail::store(bytes_, bits);
    } else if (binary::is_comparison(op)) {
        // It lies beyond every element, as an infinity does.
        hold((negative ? -1 : 1) * std::numeric_limits<float>::infinity());
    } else {
        PyErr_Format(PyExc_OverflowError, "`%s` is %S, which does not fit in %sint%d", name_,
                     number_.get(), is_signed ? "" : "u", 64 - unused_bits);
        return false;
    }
    return true;
}

} // namespace ninetoothed::python

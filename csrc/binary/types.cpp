#include "binary/types.hpp"

#include "core/array.hpp"
#include "core/error.hpp"

namespace ninetoothed::binary {
namespace {

using core::data_type_name;
using core::fail;

constexpr const char *operator_names[operator_count] = {
    "ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "MOD", "POW", "MAX", "MIN", "ATAN2", "EQ",
    "NE",  "LT",  "LE",  "GT",  "GE",        "AND", "OR",  "XOR", "SHL", "SHR"};

constexpr bool is_unsigned(int dtype) {
    return dtype >= NINETOOTHED_UINT8 && dtype <= NINETOOTHED_UINT64;
}

constexpr bool is_bitwise(NineToothedBinaryOp op) {
    return op >= NINETOOTHED_OP_AND;
}

// NumPy has no bool form of these, and uses the int8 one.
constexpr bool counts_bools(NineToothedBinaryOp op) {
    return op == NINETOOTHED_OP_FLOOR_DIV || op == NINETOOTHED_OP_MOD || op == NINETOOTHED_OP_POW ||
           op == NINETOOTHED_OP_SHL || op == NINETOOTHED_OP_SHR;
}

// PyTorch's promotion, and NumPy's for the unsigned types that PyTorch does not promote.
constexpr int promote(int a, int b) {
    if (a == b || b == NINETOOTHED_BOOL) {
        return a;
    }
    if (a == NINETOOTHED_BOOL) {
        return b;
    }
    // Within a kind the numbers rise with the width, and floats follow integers.
    const int low = a < b ? a : b, high = a < b ? b : a;
    if (is_float(high)) {
        return is_half(low) && is_half(high) ? NINETOOTHED_FLOAT32 : high;
    }
    if (is_unsigned(low) == is_unsigned(high)) {
        return high;
    }
    if (high == NINETOOTHED_UINT64) {
        return NINETOOTHED_FLOAT64;
    }
    const int twice_as_wide = NINETOOTHED_INT16 + (high - NINETOOTHED_UINT8);
    return low > twice_as_wide ? low : twice_as_wide;
}

NineToothedResult check_data_type(const char *name, int dtype) noexcept {
    if (dtype >= data_type_count) {
        return fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                    "`%s` is %s, which the binary operators do not take; convert it to float16",
                    name, data_type_name(dtype));
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult find_common_type(NineToothedBinaryOp op, int a, int b, int &common) noexcept {
    if (op < 0 || op >= operator_count) {
        return fail(NINETOOTHED_BAD_PARAM,
                    "`op` is %d, which is not a NineToothedBinaryOp (0 to %d)", op,
                    operator_count - 1);
    }
    NINETOOTHED_TRY(check_data_type("a", a));
    NINETOOTHED_TRY(check_data_type("b", b));
    common = compares_across_signs(op, a, b) ? NINETOOTHED_UINT64 : promote(a, b);
    if (is_bitwise(op) && is_float(common)) {
        return fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                    "%s takes integers and bools, but `a` is %s and `b` is %s, which promote to %s",
                    operator_names[op], data_type_name(a), data_type_name(b),
                    data_type_name(common));
    }
    if (common == NINETOOTHED_BOOL && op == NINETOOTHED_OP_SUB) {
        return fail(NINETOOTHED_BAD_TENSOR_DTYPE, "SUB is not defined for bool and bool; use XOR");
    }
    if (common == NINETOOTHED_BOOL && counts_bools(op)) {
        common = NINETOOTHED_INT8;
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace

NineToothedResult find_result_type(NineToothedBinaryOp op, int a, int b, int &result) noexcept {
    NINETOOTHED_TRY(find_common_type(op, a, b, result));
    if (is_comparison(op)) {
        result = NINETOOTHED_BOOL;
    } else if (gives_float(op) && !is_float(result)) {
        result = NINETOOTHED_FLOAT32;
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult find_work_type(NineToothedBinaryOp op, int c, int a, int b, int &work) noexcept {
    NINETOOTHED_TRY(find_common_type(op, a, b, work));
    NINETOOTHED_TRY(check_data_type("c", c));
    if (gives_float(op) && !is_float(work)) {
        work = is_float(c) ? c : NINETOOTHED_FLOAT32;
    }
    const bool fits = is_comparison(op) || work == NINETOOTHED_BOOL || is_float(c) ||
                      (!is_float(work) && c != NINETOOTHED_BOOL);
    if (!fits) {
        return fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                    "%s of %s and %s gives %s, which the %s output cannot hold", operator_names[op],
                    data_type_name(a), data_type_name(b), data_type_name(work), data_type_name(c));
    }
    if (is_half(work)) {
        work = NINETOOTHED_FLOAT32;
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::binary

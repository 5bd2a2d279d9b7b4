// Which type an operator works in, and which dtypes it refuses. The same on every device.
#pragma once

#include <ninetoothed.h>

namespace ninetoothed::binary {

constexpr int operator_count = NINETOOTHED_OP_SHR + 1;

// The dtypes that the operators take are those below this number.
constexpr int data_type_count = NINETOOTHED_BOOL + 1;

constexpr bool is_comparison(NineToothedBinaryOp op) {
    return op >= NINETOOTHED_OP_EQ && op <= NINETOOTHED_OP_GE;
}

// No type holds both int64 and uint64. They are compared as uint64, with the sign looked at apart.
constexpr bool compares_across_signs(NineToothedBinaryOp op, int a, int b) {
    return is_comparison(op) && ((a == NINETOOTHED_INT64 && b == NINETOOTHED_UINT64) ||
                                 (a == NINETOOTHED_UINT64 && b == NINETOOTHED_INT64));
}

constexpr bool gives_float(NineToothedBinaryOp op) {
    return op == NINETOOTHED_OP_DIV || op == NINETOOTHED_OP_ATAN2;
}

constexpr bool is_float(int dtype) {
    return dtype >= NINETOOTHED_FLOAT16 && dtype <= NINETOOTHED_FLOAT64;
}

constexpr bool is_half(int dtype) {
    return dtype == NINETOOTHED_FLOAT16 || dtype == NINETOOTHED_BFLOAT16;
}

// The dtype of a new array for `a op b`. Refuses an operator that the inputs do not have.
NineToothedResult find_result_type(NineToothedBinaryOp op, int a, int b, int &result) noexcept;

// The type that both inputs are converted to, which is never a 16-bit float. The operator gives
// that type, or a bool, which is then rounded once into `c`. Refuses a `c` that cannot take it.
NineToothedResult find_work_type(NineToothedBinaryOp op, int c, int a, int b, int &work) noexcept;

} // namespace ninetoothed::binary

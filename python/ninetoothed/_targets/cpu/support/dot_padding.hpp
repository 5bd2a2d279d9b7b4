// The zeros around an operand are not multiplied. That changes nothing, unless they would have met
// an infinity or a NaN.
#pragma once

#include "dot_operands.hpp"

namespace {

// A block that hangs over the edge of a matrix ends in lines of zeros, even after arithmetic.
template <class O>
NINETOOTHED_INLINE void drop_lines_of_zeros(O &x) {
    for (; x.lines > 1; --x.lines) {
        Vector<i8, vector_bytes> found{};
        for_each_vector<vector_bytes>(
            x.depth * O::size, NINETOOTHED_BODY(offset, count) {
                found |= load_contiguous<i8, vector_bytes>(x.at(x.lines - 1, 0) + offset, count);
            });
        if (any_lane(__builtin_bit_cast(Vector<i64, vector_bytes / 8>, found))) {
            return;
        }
    }
}

template <class Total, class O>
__attribute__((noinline)) bool is_finite(const O x) {
    using Math = Widening<Total>;
    Vector<bool, word_lanes<Math>> found{};
    for (i64 stretch = 0; stretch < x.stretches(); ++stretch) {
        const i64 address = x.address + stretch * x.pitch;
        for_each_vector<word_lanes<Math>>(
            x.length(), NINETOOTHED_BODY(first, count) {
                using Format = typename O::Format;
                found |= words_along<Math, Format>(address + first * O::size, count) * 0 != 0;
            });
    }
    return !any_lane(found);
}

// Multiplies x by the zeros around the other operand, which has `lines` of its `all_lines` lines,
// and is `depth` deep. In c, each line of x is `own_step` on, and each of the other `other_step`.
template <class Total, class O>
__attribute__((noinline, cold)) void multiply_by_zeros(const O x, i64 lines, i64 all_lines,
                                                       i64 depth, Total *c, i64 own_step,
                                                       i64 other_step) {
    for (i64 line = 0; line < x.lines; ++line) {
        i64 first_spoilt = all_lines;
        for (i64 k = 0; k < x.depth; ++k) {
            if (O::Format::template widen<Total>(load<typename O::Stored>(x.at(line, k))) * 0 !=
                0) {
                first_spoilt = k < depth ? lines : 0;
            }
        }
        for (i64 other = first_spoilt; other < all_lines; ++other) {
            c[line * own_step + other * other_step] = __builtin_nan("");
        }
    }
}

// c has had the product of the corners added. If x is not finite where it met the other operand,
// then neither is that operand's first line of c, which is far less to look through.
template <class Total, class O>
NINETOOTHED_INLINE void meet_zeros(const O &x, i64 lines, i64 all_lines, i64 depth, i64 c,
                                   i64 own_step, i64 other_step) {
    using Line = Operand<Plain<Total>, true>;
    depth = lines == 0 ? 0 : depth;
    const Line first_line =
        own_step == 1 ? Line{c, 0, 1, x.lines} : Line{c, own_step * Line::size, x.lines, 1};
    if ((x.depth > depth && !is_finite<Total>(x.part(0, x.lines, depth, x.depth))) ||
        (lines < all_lines && !is_finite<Total>(first_line))) {
        multiply_by_zeros(x, lines, all_lines, depth, reinterpret_cast<Total *>(c), own_step,
                          other_step);
    }
}

} // namespace

// Where a run ends. Each function takes integers of the form `first + step * i` and the length so
// far, and returns a length of at least 1 for which its property holds.
#pragma once

#include "arithmetic.hpp"

namespace {

// The value at the last lane, unless it is out of the type's range.
template <class T>
NINETOOTHED_INLINE bool find_last(T first, T step, i64 length, T &last) {
    i64 distance = 0, wide = 0;
    if (__builtin_mul_overflow(i64(step), length - 1, &distance) ||
        __builtin_add_overflow(i64(first), distance, &wide)) {
        return false;
    }
    last = T(wide);
    return last == wide;
}

template <class T>
NINETOOTHED_INLINE i64 run_without_overflow(T first, T step, i64 length) {
    T last;
    return find_last(first, step, length, last) ? length : 1;
}

// `a < b` keeps its answer.
template <class T>
NINETOOTHED_INLINE i64 run_of_less(T a, T a_step, T b, T b_step, i64 length) {
    T a_last, b_last;
    if (!find_last(a, a_step, length, a_last) || !find_last(b, b_step, length, b_last)) {
        return 1;
    }
    if ((a < b) == (a_last < b_last)) {
        return length;
    }
    const u64 gap = u64(b) - u64(a), closing = u64(a_step) - u64(b_step);
    return (a < b ? (gap - 1) / closing : -gap / -closing) + 1;
}

// `a / divisor` keeps its value, whether it is signed or not.
template <class T>
NINETOOTHED_INLINE i64 run_of_quotient(T a, T step, T divisor, i64 length) {
    T last;
    const u64 rest = srem(a, divisor);
    if (step == 0) {
        return length;
    }
    if (a < 0 || divisor <= 0 || !find_last(a, step, length, last)) {
        return 1;
    }
    const i64 more = step == 1  ? divisor - 1 - rest
                     : step > 0 ? (divisor - 1 - rest) / step
                                : rest / -u64(step);
    return more < length ? more + 1 : length;
}

// For how many leading lanes `a < b`, or `a <= b`. It is -1 unless that is surely false of the
// rest.
template <bool OrEqual, class T>
NINETOOTHED_INLINE i64 count_less(T a, T a_step, T b, T b_step, i64 length) {
    T a_last, b_last;
    if (!find_last(a, a_step, length, a_last) || !find_last(b, b_step, length, b_last)) {
        return -1;
    }
    if (OrEqual ? a > b : a >= b) {
        return (OrEqual ? a_last > b_last : a_last >= b_last) ? 0 : -1;
    }
    return OrEqual ? run_of_less(b, b_step, a, a_step, length)
                   : run_of_less(a, a_step, b, b_step, length);
}

// Whether `first + row_step * i + column_step * j` stays from `low` up to `high` in a whole matrix.
NINETOOTHED_INLINE bool lies_between(__int128 first, __int128 row_step, __int128 column_step,
                                     i64 rows, i64 columns, i64 low, i64 high) {
    const __int128 down = row_step * (rows - 1), across = column_step * (columns - 1);
    return first + (down < 0 ? down : 0) + (across < 0 ? across : 0) >= low &&
           first + (down > 0 ? down : 0) + (across > 0 ? across : 0) < high;
}

// The addresses from `low` up to `high`. At first there are none.
struct Span {
    u64 low = -1, high = 0;

    static NINETOOTHED_INLINE Span of(i64 address, i64 stride, i64 size, i64 length) {
        const u64 last = address + stride * (length - 1);
        return u64(address) < last ? Span{u64(address), last + size}
                                   : Span{last, u64(address + size)};
    }

    NINETOOTHED_INLINE bool meets(Span other) const { return low < other.high && other.low < high; }

    NINETOOTHED_INLINE void include(Span other) {
        low = other.low < low ? other.low : low;
        high = other.high > high ? other.high : high;
    }
};

// A store cannot disturb a load of the same loop if the two are far apart, or if each iteration
// stores just where it loaded and no other iteration goes there.
template <int LoadSize, int StoreSize>
struct Overlap {
    Span loaded, stored;
    bool is_in_place = LoadSize == StoreSize;
};

template <int LoadSize, int StoreSize>
NINETOOTHED_INLINE void observe(Overlap<LoadSize, StoreSize> &overlap, i64 source,
                                i64 source_stride, bool loads, i64 target, i64 target_stride,
                                bool stores, i64 length) {
    if (!loads && !stores) {
        return;
    }
    const Span written = Span::of(target, target_stride, StoreSize, length);
    if (overlap.is_in_place) {
        overlap.is_in_place = source == target && source_stride == target_stride &&
                              (target_stride >= StoreSize || target_stride <= -StoreSize) &&
                              !written.meets(overlap.stored) && !written.meets(overlap.loaded);
    }
    if (loads) {
        overlap.loaded.include(Span::of(source, source_stride, LoadSize, length));
    }
    if (stores) {
        overlap.stored.include(written);
    }
}

template <int LoadSize, int StoreSize>
NINETOOTHED_INLINE bool is_harmless(const Overlap<LoadSize, StoreSize> &overlap) {
    return overlap.is_in_place || !overlap.loaded.meets(overlap.stored);
}

} // namespace

// A bitonic sort of signed integers, on whole vectors.
#pragma once

#include "arithmetic.hpp"
#include "kernel.hpp"

namespace {

// Orders the pairs of lanes that are `Distance` apart, then half as far, and so on. Each pair
// ascends if `descends` is 0 in its lanes. Distances of `size` and more are left alone.
template <int Distance, class V>
NINETOOTHED_INLINE V merge_lanes(V x, V descends, i64 size) {
    if constexpr (Distance == 0) {
        return x;
    } else {
        if (Distance < size) {
            const V other = swap_lanes<Distance>(x);
            const V is_upper = (lane_numbers<Element<V>>(UpTo<lanes<V>>{}) & Distance) != 0;
            x = is_upper != descends ? smax(x, other) : smin(x, other);
        }
        return merge_lanes<Distance / 2>(x, descends, size);
    }
}

template <class T, int Count, int Length>
__attribute__((noinline)) void sort_rows(i64 address) {
    constexpr int W = smaller(Count, vector_bytes / sizeof(T));
    using V = Vector<T, W>;
    const auto at = [address](i64 index) { return address + index * i64(sizeof(T)); };
    for (i64 size = 2; size <= Length; size *= 2) {
        // Sorted parts go up and down in turn, until a part is a whole row.
        const i64 direction = size & (Length - 1);
        for (i64 distance = size / 2; distance >= W; distance /= 2) {
            for (i64 pair = 0; pair < Count / 2; pair += W) {
                const i64 low = pair + (pair & -distance), high = low + distance;
                const V a = load<V>(at(low)), b = load<V>(at(high));
                store(at(low & direction ? high : low), smin(a, b));
                store(at(low & direction ? low : high), smax(a, b));
            }
        }
        for (i64 index = 0; index < Count; index += W) {
            const V descends = (ramp<W>(T(index), T(1)) & T(direction)) != 0;
            store(at(index), merge_lanes<W / 2>(load<V>(at(index)), descends, size));
        }
    }
}

} // namespace

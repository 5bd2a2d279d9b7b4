// Reducing a run in registers.
#pragma once

#include "arithmetic.hpp"
#include "memory.hpp"

namespace {

enum class Combiner {
    Add,
    Mul,
    And,
    Or,
    Xor,
    Smin,
    Smax,
    Umin,
    Umax,
    Minnum,
    Maxnum,
    Minimum,
    Maximum
};

template <Combiner C, class V>
NINETOOTHED_INLINE V combine(V total, V x) {
    if constexpr (C == Combiner::Add) {
        return total + x;
    } else if constexpr (C == Combiner::Mul) {
        return total * x;
    } else if constexpr (C == Combiner::And) {
        return total & x;
    } else if constexpr (C == Combiner::Or) {
        return total | x;
    } else if constexpr (C == Combiner::Xor) {
        return total ^ x;
    } else if constexpr (C == Combiner::Umin) {
        return umin(total, x);
    } else if constexpr (C == Combiner::Umax) {
        return umax(total, x);
    } else if constexpr (C == Combiner::Minimum) {
        return minimum(total, x);
    } else if constexpr (C == Combiner::Maximum) {
        return maximum(total, x);
    }
    // With a total that is never NaN, these two also serve to ignore a NaN in `x`.
    else if constexpr (C == Combiner::Smin || C == Combiner::Minnum) {
        return smin(x, total);
    } else {
        return smax(x, total);
    }
}

template <Combiner C, class T, int W, bool InFours = false>
struct Accumulator {
    using V = Vector<T, W>;
    static constexpr bool ignores_nan = C == Combiner::Minnum || C == Combiner::Maxnum;

    T identity;
    // Two or four totals take turns, so that an iteration need not wait for the one before it.
    V older = splat<T, W>(start()), newer = older, third = older, fourth = older;
    V earlier = older;
    Vector<Signed<T>, W> has_number{};

    NINETOOTHED_INLINE T start() const {
        if constexpr (ignores_nan) {
            return C == Combiner::Minnum ? __builtin_inf() : -__builtin_inf();
        } else {
            return identity;
        }
    }
};

template <Combiner C, class T, int W, bool InFours>
NINETOOTHED_INLINE void accumulate(Accumulator<C, T, W, InFours> &totals, Vector<T, W> x,
                                   i64 count) {
    if (count != W) {
        x = first_lanes<Vector<T, W>>(count) ? x : splat<T, W>(totals.identity);
    }
    if constexpr (Accumulator<C, T, W>::ignores_nan) {
        totals.has_number |= x == x;
    }
    const auto next = combine<C>(totals.older, x);
    totals.older = totals.newer;
    if constexpr (InFours) {
        totals.newer = totals.third;
        totals.third = totals.fourth;
        totals.fourth = next;
    } else {
        totals.newer = next;
    }
}

// After each 64 vectors a sum starts afresh, so that small terms are not lost beside a large total.
template <Combiner C, class T, int W, bool InFours>
NINETOOTHED_INLINE void set_aside(Accumulator<C, T, W, InFours> &totals, i64 offset) {
    if constexpr (InFours && C == Combiner::Add && is_float<T>) {
        if (__builtin_expect((offset & 63 * W) == 63 * W, 0)) {
            totals.earlier += (totals.older + totals.newer) + (totals.third + totals.fourth);
            totals.older = totals.newer = totals.third = totals.fourth =
                splat<T, W>(totals.identity);
        }
    }
}

template <Combiner C, class T, int W, bool InFours>
NINETOOTHED_INLINE T total_of(const Accumulator<C, T, W, InFours> &totals) {
    using V = Vector<T, W>;
    V all = combine<C>(totals.older, totals.newer);
    if constexpr (InFours) {
        all = combine<C>(all, combine<C>(totals.third, totals.fourth));
        all = C == Combiner::Add ? all + totals.earlier : all;
    }
    const T total = fold_lanes(all, [](V a, V b) { return combine<C>(a, b); });
    if constexpr (Accumulator<C, T, W>::ignores_nan) {
        if (total == totals.start() && !any_lane(totals.has_number)) {
            return totals.identity;
        }
    }
    return total;
}

} // namespace

// The element-wise operations that are more than a C++ operator. None traps or is undefined: lanes
// that a mask hides hold anything, and the results are a GPU's wherever it defines them.
#pragma once

#include "vector.hpp"

// Inline assembly reaches the same instruction from GCC and from Clang, with no header.
#define NINETOOTHED_INSTRUCTION(text, result, operand)                                             \
    NINETOOTHED_X86(text " %1, %0" : "=v"(result) : "v"(operand))

// The same on AArch64, where an instruction names the shape of each register's lanes.
#define NINETOOTHED_NEON_INSTRUCTION(text, result, operand)                                        \
    if constexpr (sizeof(operand[0]) == 4) {                                                       \
        NINETOOTHED_NEON(text " %0.4s, %1.4s" : "=w"(result) : "w"(operand));                      \
    } else {                                                                                       \
        NINETOOTHED_NEON(text " %0.2d, %1.2d" : "=w"(result) : "w"(operand));                      \
    }

namespace {

#if defined(__AVX2__)
constexpr bool has_avx2 = true;
#else
constexpr bool has_avx2 = false;
#endif

template <class V>
constexpr bool fills_avx_register = has_avx2 && sizeof(V) >= 16;
template <class V>
constexpr int bits = 8 * width<V>;
template <class V>
constexpr Signed<V> largest = Unsigned<V>(-1) >> 1;

template <class T, class V>
NINETOOTHED_INLINE auto convert_unsigned(V x) {
    return convert<T>(as_unsigned(x));
}

template <class V>
NINETOOTHED_INLINE V abs(V x) {
    if constexpr (is_float<V>) {
        return bitcast<Element<V>>(bitcast<Signed<V>>(x) & largest<V>);
    } else {
        return x < 0 ? V(-x) : x;
    }
}

template <class V>
NINETOOTHED_INLINE V with_sign_of(V magnitude, V x) {
    return bitcast<Element<V>>(bitcast<Signed<V>>(magnitude) |
                               (bitcast<Signed<V>>(x) & ~largest<V>));
}

// With a NaN they give `b`, as x86 does. GCC would compare and blend.
template <class V>
NINETOOTHED_INLINE V smin(V a, V b) {
    if constexpr (!is_float<V> || !fills_avx_register<V>) {
        return a < b ? a : b;
    } else if constexpr (width<V> == 4) {
        NINETOOTHED_X86("vminps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    } else {
        NINETOOTHED_X86("vminpd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    }
    return a;
}

template <class V>
NINETOOTHED_INLINE V smax(V a, V b) {
    if constexpr (!is_float<V> || !fills_avx_register<V>) {
        return a > b ? a : b;
    } else if constexpr (width<V> == 4) {
        NINETOOTHED_X86("vmaxps %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    } else {
        NINETOOTHED_X86("vmaxpd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b));
    }
    return a;
}

template <class V>
NINETOOTHED_INLINE V umin(V a, V b) {
    return as_unsigned(a) < as_unsigned(b) ? a : b;
}
template <class V>
NINETOOTHED_INLINE V umax(V a, V b) {
    return as_unsigned(a) > as_unsigned(b) ? a : b;
}

// These ignore a NaN, and the next two return it.
template <class V>
NINETOOTHED_INLINE V minnum(V a, V b) {
    return b == b ? smin(a, b) : a;
}
template <class V>
NINETOOTHED_INLINE V maxnum(V a, V b) {
    return b == b ? smax(a, b) : a;
}
template <class V>
NINETOOTHED_INLINE V minimum(V a, V b) {
    return a == a ? smin(a, b) : a;
}
template <class V>
NINETOOTHED_INLINE V maximum(V a, V b) {
    return a == a ? smax(a, b) : a;
}

template <class V>
NINETOOTHED_INLINE V shl(V x, V count) {
    const V shifted = V(as_unsigned(x) << as_unsigned(V(count & (bits<V> - 1))));
    return as_unsigned(count) < bits<V> ? shifted : V{};
}

template <class V>
NINETOOTHED_INLINE V lshr(V x, V count) {
    const V shifted = V(as_unsigned(x) >> as_unsigned(V(count & (bits<V> - 1))));
    return as_unsigned(count) < bits<V> ? shifted : V{};
}

template <class V>
NINETOOTHED_INLINE V ashr(V x, V count) {
    return x >> umin(count, all_of<V>(bits<V> - 1));
}

// Dividing by 0 traps, and so may dividing by -1. A quotient and a remainder that go through this
// share one instruction.
template <class V>
NINETOOTHED_INLINE V safe_divisor(V b) {
    return as_unsigned(V(b + 1)) > 1 ? b : all_of<V>(1);
}

// A quotient by zero is 0, and so is the remainder.
template <class V>
NINETOOTHED_INLINE V sdiv(V a, V b) {
    return a / safe_divisor(b) * (safe_divisor(b) == b ? all_of<V>(1) : b);
}

template <class V>
NINETOOTHED_INLINE V srem(V a, V b) {
    return a % safe_divisor(b);
}

template <class V>
NINETOOTHED_INLINE V udiv(V a, V b) {
    return b != 0 ? V(as_unsigned(a) / as_unsigned(b != 0 ? b : all_of<V>(1))) : V{};
}

template <class V>
NINETOOTHED_INLINE V urem(V a, V b) {
    return V(as_unsigned(a) % as_unsigned(b != 0 ? b : all_of<V>(1)));
}

template <class V>
NINETOOTHED_INLINE V umulhi(V a, V b) {
    if constexpr (width<V> == 8) {
        return per_lane([](u64 x, u64 y) { return i64(__uint128_t(x) * y >> 64); }, a, b);
    } else if constexpr (width<V> == 4 && fills_avx_register<V>) {
        using Pairs = Vector<u64, lanes<V> / 2>;
        Pairs even, odd;
        NINETOOTHED_X86("vpmuludq %2, %1, %0" : "=v"(even) : "v"(a), "v"(b));
        NINETOOTHED_X86("vpmuludq %2, %1, %0" : "=v"(odd) : "v"(Pairs(a) >> 32),
                        "v"(Pairs(b) >> 32));
        return V(even >> 32 | (odd & 0xffffffff00000000));
    } else if constexpr (width<V> == 4 && fills_neon_register<V>) {
        V low, high;
        NINETOOTHED_NEON("umull %0.2d, %1.2s, %2.2s" : "=w"(low) : "w"(a), "w"(b));
        NINETOOTHED_NEON("umull2 %0.2d, %1.4s, %2.4s" : "=w"(high) : "w"(a), "w"(b));
        NINETOOTHED_NEON("uzp2 %0.4s, %0.4s, %1.4s" : "+w"(low) : "w"(high));
        return low;
    } else {
        return convert<Element<V>>(convert_unsigned<u64>(a) * convert_unsigned<u64>(b) >> bits<V>);
    }
}

// From a float to an integer, toward zero. They saturate, and NaN gives 0.
template <class T, class V>
NINETOOTHED_INLINE Like<T, V> to_signed(V x) {
    using R = Like<T, V>;
    if constexpr (fills_neon_register<V> && width<T> == width<V>) {
        R whole;
        NINETOOTHED_NEON_INSTRUCTION("fcvtzs", whole, x)
        return whole;
    }
    constexpr Element<V> limit = u64(1) << (bits<T> - 1);
    const R inside = convert<T>(convert<typename Integers<(width<T> < 4 ? 4 : width<T>)>::Signed>(
        abs(x) < limit ? x : V{}));
    return select(x >= limit, all_of<R>(largest<T>),
                  select(x <= -limit, all_of<R>(~largest<T>), inside));
}

template <class T, class V>
NINETOOTHED_INLINE Like<T, V> to_unsigned(V x) {
    if constexpr (fills_neon_register<V> && width<T> == width<V>) {
        Like<T, V> whole;
        NINETOOTHED_NEON_INSTRUCTION("fcvtzu", whole, x)
        return whole;
    }
    constexpr Element<V> limit = Element<V>(u64(1) << (bits<T> - 1)) * 2;
    const V positive = x > 0 ? x : V{};
    const auto inside = convert<Unsigned<T>>(positive < limit ? positive : V{});
    return select(x >= limit, all_of<Like<T, V>>(-1), bitcast<T>(inside));
}

template <class V>
NINETOOTHED_INLINE V square_root(V x) {
    if constexpr (fills_avx_register<V>) {
        if constexpr (width<V> == 4) {
            NINETOOTHED_INSTRUCTION("vsqrtps", x, x);
        } else {
            NINETOOTHED_INSTRUCTION("vsqrtpd", x, x);
        }
        return x;
    } else if constexpr (fills_neon_register<V>) {
        NINETOOTHED_NEON_INSTRUCTION("fsqrt", x, x)
        return x;
    } else if constexpr (width<V> == 4) {
        return per_lane([](f32 a) { return __builtin_sqrtf(a); }, x);
    } else {
        return per_lane([](f64 a) { return __builtin_sqrt(a); }, x);
    }
}

template <class V>
NINETOOTHED_INLINE V fused_multiply_add(V a, V b, V c) {
    if constexpr (fills_avx_register<V>) {
        if constexpr (width<V> == 4) {
            NINETOOTHED_X86("vfmadd231ps %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
        } else {
            NINETOOTHED_X86("vfmadd231pd %2, %1, %0" : "+v"(c) : "v"(a), "v"(b));
        }
        return c;
    } else if constexpr (fills_neon_register<V>) {
        if constexpr (width<V> == 4) {
            NINETOOTHED_NEON("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
        } else {
            NINETOOTHED_NEON("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
        }
        return c;
    } else if constexpr (width<V> == 4) {
        return per_lane([](f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); }, a, b, c);
    } else {
        return per_lane([](f64 x, f64 y, f64 z) { return __builtin_fma(x, y, z); }, a, b, c);
    }
}

template <class V>
NINETOOTHED_INLINE V floor(V x) {
    if constexpr (fills_neon_register<V>) {
        NINETOOTHED_NEON_INSTRUCTION("frintm", x, x)
        return x;
    }
    // Adding this leaves no bits for a fraction.
    constexpr Element<V> whole = width<V> == 4 ? 0x1p23 : 0x1p52;
    const V nearest = with_sign_of(abs(x) + whole - whole, x);
    return abs(x) < whole ? (nearest > x ? nearest - 1 : nearest) : x;
}

template <class V>
NINETOOTHED_INLINE V ceil(V x) {
    return -floor(-x);
}

} // namespace

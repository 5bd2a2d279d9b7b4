// Sums of products of bytes. Each 32-bit lane holds four bytes, and gets the sum of four products.
// The factors come in pairs: one whose bytes have no sign, and then one whose bytes have.
#pragma once

#include "arithmetic.hpp"

namespace {

template <class V>
using Pairs = Vector<i16, 2 * lanes<V>>;

// The bytes of `a` are under 16, so that eight of these can be added up without overflow. With AVX2
// it may be those of `b` instead, and then four can.
template <class V>
NINETOOTHED_INLINE Pairs<V> pair_products(V a, V b) {
    Pairs<V> x = __builtin_bit_cast(Pairs<V>, a);
    const auto y = __builtin_bit_cast(Pairs<V>, b);
    if constexpr (fills_avx_register<V>) {
        NINETOOTHED_X86("vpmaddubsw %2, %1, %0" : "=v"(x) : "v"(a), NINETOOTHED_ANYWHERE(b));
        return x;
    } else {
        return (x & 15) * (Pairs<V>(as_unsigned(y) << 8) >> 8) + (x >> 8) * (y >> 8);
    }
}

template <class V>
NINETOOTHED_INLINE Pairs<V> add_in_pairs(Pairs<V> total) {
    return total;
}

template <class V, class... Others>
NINETOOTHED_INLINE Pairs<V> add_in_pairs(Pairs<V> total, V a, V b, Others... others) {
    if constexpr (fills_avx_register<V>) {
        Pairs<V> products;
        // As one statement, so that the compiler does not make all the products first.
        NINETOOTHED_X86("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0" : "+v"(total),
                        "=&v"(products) : "v"(a), NINETOOTHED_ANYWHERE(b));
    } else {
        total += pair_products(a, b);
    }
    return add_in_pairs<V>(total, others...);
}

template <class V, class... Others>
NINETOOTHED_INLINE Pairs<V> sum_in_pairs(V a, V b, Others... others) {
    return add_in_pairs<V>(pair_products(a, b), others...);
}

template <int Factor, class V>
NINETOOTHED_INLINE V join_pairs(Pairs<V> pairs) {
    V x = __builtin_bit_cast(V, pairs);
    if constexpr (fills_avx_register<V>) {
        NINETOOTHED_X86("vpmaddwd %2, %1, %0" : "=v"(x) : "v"(pairs),
                        "v"(all_of<Pairs<V>>(Factor)));
        return x;
    } else {
        return ((V(as_unsigned(x) << 16) >> 16) + (x >> 16)) * Factor;
    }
}

// Of every first factor, it takes four bits of each byte.
template <int Shift, class V, int... I, class... Factors>
NINETOOTHED_INLINE V dot_of_halves(Indices<I...>, Factors... factors) {
    const auto pairs = sum_in_pairs<V>((I % 2 == 0 ? factors >> Shift & 0x0f0f0f0f : factors)...);
    return join_pairs<1 << Shift, V>(pairs);
}

#if defined(__AVX512VNNI__) || defined(__ARM_FEATURE_DOTPROD)
template <class V>
constexpr bool has_byte_dot = sizeof(V) >= 16;
#else
template <class V>
constexpr bool has_byte_dot = false;
#endif

template <bool IsSmall, class V, class... Others>
NINETOOTHED_INLINE V dot_by_instruction(V total, V a, V b, Others... others) {
#if defined(__aarch64__)
    // Both of its factors have a sign, so 128 is taken from `a` and made up for.
    if constexpr (!IsSmall) {
        V excess{};
        const V signs = all_of<V>(0x80808080);
        NINETOOTHED_NEON("sdot %0.4s, %1.16b, %2.16b" : "+w"(excess) : "w"(signs), "w"(b));
        total -= excess;
        a ^= signs;
    }
    NINETOOTHED_NEON("sdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(a), "w"(b));
#else
    NINETOOTHED_X86("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#endif
    if constexpr (sizeof...(others) == 0) {
        return total;
    } else {
        return dot_by_instruction<IsSmall>(total, others...);
    }
}

// For at most eight pairs of factors, the first of which has bytes under 16.
template <class V, class... Factors>
NINETOOTHED_INLINE V dot_nibbles(V total, Factors... factors) {
    if constexpr (has_byte_dot<V>) {
        return dot_by_instruction<true>(total, factors...);
    } else {
        return total + join_pairs<1, V>(sum_in_pairs<V>(factors...));
    }
}

// AVX2's instruction saturates on whole bytes, so it gets each half by itself.
template <class V, class... Factors>
NINETOOTHED_INLINE V dot_bytes(V total, Factors... factors) {
    if constexpr (has_byte_dot<V>) {
        return dot_by_instruction<false>(total, factors...);
    } else {
        constexpr UpTo<sizeof...(factors)> places;
        return total + dot_of_halves<0, V>(places, factors...) +
               dot_of_halves<4, V>(places, factors...);
    }
}

// The lower four bits of each byte, or the upper four with their sign.
template <int Shift, class V>
NINETOOTHED_INLINE V signed_half(V x) {
    using Bytes = Vector<i8, sizeof(V)>;
    const V half = x >> Shift & 0x0f0f0f0f;
    return Shift == 0 ? half
                      : __builtin_bit_cast(V, __builtin_bit_cast(Bytes, half ^ 0x08080808) - 8);
}

template <int Shift, class V, int... I, class... Factors>
NINETOOTHED_INLINE V dot_of_second_halves(Indices<I...>, Factors... factors) {
    return join_pairs<1 << Shift, V>(
        sum_in_pairs<V>((I % 2 == 0 ? factors : signed_half<Shift>(factors))...));
}

// As `dot_bytes`, for at most four pairs. AVX2 halves the second factors, which many vectors share.
template <class V, class... Factors>
NINETOOTHED_INLINE V dot_bytes_by_halves(V total, Factors... factors) {
    if constexpr (fills_avx_register<V> && !has_byte_dot<V>) {
        constexpr UpTo<sizeof...(factors)> places;
        return total + dot_of_second_halves<0, V>(places, in_register(factors)...) +
               dot_of_second_halves<4, V>(places, in_register(factors)...);
    } else {
        return dot_bytes(total, factors...);
    }
}

} // namespace

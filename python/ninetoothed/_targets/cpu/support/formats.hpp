// Floats of 16 and 8 bits, held as integers. `widen` is exact, `narrow` rounds to nearest even, and
// `round` does one after the other.
#pragma once

#include "arithmetic.hpp"

namespace {

constexpr i32 infinity_bits = 0x7f800000;

// `Largest` is what overflow gives, and codes from `Special` up are not finite.
template <class Code, int Mantissa, int Bias, int Largest, int Special, bool HasInfinity>
struct Format {
    static constexpr int shift = 23 - Mantissa;
    static constexpr int sign_shift = 32 - bits<Code>;
    static constexpr i32 rebias = (127 - Bias) << 23;
    static constexpr f32 smallest = 1.0f / (1 << (Bias - 1 + Mantissa));

    template <class V>
    static NINETOOTHED_INLINE Like<f32, V> widen(V code) {
        const auto whole = convert<i32>(code);
        const auto magnitude = whole & largest<Code>;
        const auto normal = (magnitude << shift) + rebias;
        const auto subnormal = bitcast<i32>(convert<f32>(magnitude) * smallest);
        const auto finite = magnitude < (1 << Mantissa) ? subnormal : normal;
        const auto special =
            HasInfinity ? normal | infinity_bits : normal | infinity_bits | 1 << 22;
        return with_sign_of(bitcast<f32>(magnitude >= Special ? special : finite),
                            bitcast<f32>(whole));
    }

    template <class V>
    static NINETOOTHED_INLINE Like<Code, V> narrow(V x) {
        using I = Like<i32, V>;
        // The last bit of a sum with this is worth the smallest subnormal.
        constexpr f32 aligner = smallest * 0x1p23f;
        const I magnitude = bitcast<i32>(abs(x));
        const I half = (1 << (shift - 1)) - 1 + (magnitude >> shift & 1);
        const I normal = smin(I((magnitude - rebias + half) >> shift), all_of<I>(Largest));
        const I subnormal = bitcast<i32>(abs(x) + aligner) - bitcast<i32>(aligner);
        const I finite = magnitude < rebias + (1 << 23) ? subnormal : normal;
        const I code = magnitude > infinity_bits ? all_of<I>(largest<Code>) : finite;
        return convert<Code>(code | (bitcast<i32>(x) >> sign_shift & ~i32(largest<Code>)));
    }
};

using Half = Format<i16, 10, 15, 0x7c00, 0x7c00, true>;
// As on a GPU, overflow in 8 bits gives the largest finite number.
using E4M3 = Format<i8, 3, 7, 0x7e, 0x7f, false>;
using E5M2 = Format<i8, 2, 15, 0x7b, 0x7c, true>;

template <class V>
NINETOOTHED_INLINE Like<f32, V> widen_f16(V code) {
    [[maybe_unused]] Like<f32, V> x;
#if defined(__aarch64__)
    if constexpr (lanes<V> == 4) {
        __asm__("fcvtl %0.4s, %1.4h" : "=w"(x) : "w"(code));
        return x;
    }
#elif defined(__AVX2__)
    if constexpr (lanes<V> >= 8) {
        NINETOOTHED_INSTRUCTION("vcvtph2ps", x, code);
        return x;
    }
#endif
    return Half::widen(code);
}

template <class V>
NINETOOTHED_INLINE Like<i16, V> narrow_f16(V x) {
    [[maybe_unused]] Like<i16, V> code;
#if defined(__aarch64__)
    if constexpr (lanes<V> == 4) {
        __asm__("fcvtn %0.4h, %1.4s" : "=w"(code) : "w"(x));
        return code;
    }
#elif defined(__AVX2__)
    if constexpr (lanes<V> >= 8) {
        NINETOOTHED_INSTRUCTION("vcvtps2ph $0,", code, x);
        return code;
    }
#endif
    return Half::narrow(x);
}

template <class V>
NINETOOTHED_INLINE Like<f32, V> widen_bf16(V code) {
    Like<u32, V> whole;
    if constexpr (fills_neon_register<decltype(whole)>) {
        NINETOOTHED_NEON("shll %0.4s, %1.4h, #16" : "=w"(whole) : "w"(code));
        return bitcast<f32>(whole);
    } else {
        return bitcast<f32>(convert_unsigned<u32>(code) << 16);
    }
}

// The upper half of each lane is the nearest bfloat16.
template <class V>
NINETOOTHED_INLINE Like<u32, V> carry_to_bf16(V x) {
    const auto whole = bitcast<u32>(x);
    return x == x ? whole + 0x7fff + (whole >> 16 & 1) : all_of<Like<u32, V>>(0x7fff0000);
}

template <class V>
NINETOOTHED_INLINE Like<i16, V> narrow_bf16(V x) {
#if defined(__AVX512BF16__)
    if constexpr (sizeof(V) == 64) {
        // The instruction would flush subnormals, and keep the bits of a NaN.
        u16 are_subnormal_or_nan;
        NINETOOTHED_X86("vfpclassps $0xa1, %1, %0" : "=k"(are_subnormal_or_nan) : "v"(x));
        if (__builtin_expect(are_subnormal_or_nan == 0, true)) {
            Like<i16, V> code;
            NINETOOTHED_INSTRUCTION("vcvtneps2bf16", code, x);
            return code;
        }
    }
#endif
    auto whole = carry_to_bf16(x) >> 16;
    if constexpr (has_avx2 && sizeof(V) == 32) {
        // GCC would clear the upper halves again, and pack each half of the vector by itself.
        NINETOOTHED_X86("vpackusdw %0, %0, %0\n\tvpermq $8, %0, %0" : "+x"(whole));
        Like<i16, V> code;
        __builtin_memcpy(&code, &whole, sizeof code);
        return code;
    } else {
        return convert<i16>(whole);
    }
}

template <class V>
NINETOOTHED_INLINE V round_bf16(V x) {
    return bitcast<f32>(carry_to_bf16(x) & 0xffff0000);
}
template <class V>
NINETOOTHED_INLINE V round_f16(V x) {
    return widen_f16(narrow_f16(x));
}

template <class V>
NINETOOTHED_INLINE auto widen_f8e4m3(V code) {
    return E4M3::widen(code);
}
template <class V>
NINETOOTHED_INLINE auto narrow_f8e4m3(V x) {
    return E4M3::narrow(x);
}
template <class V>
NINETOOTHED_INLINE V round_f8e4m3(V x) {
    return E4M3::widen(E4M3::narrow(x));
}

template <class V>
NINETOOTHED_INLINE auto widen_f8e5m2(V code) {
    return E5M2::widen(code);
}
template <class V>
NINETOOTHED_INLINE auto narrow_f8e5m2(V x) {
    return E5M2::narrow(x);
}
template <class V>
NINETOOTHED_INLINE V round_f8e5m2(V x) {
    return E5M2::widen(E5M2::narrow(x));
}

} // namespace

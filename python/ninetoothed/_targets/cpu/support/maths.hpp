// Elementary functions. In 32 bits they are within 2 ulp, with or without fused multiply-add; in 64
// bits most are libm's. Each polynomial is a minimax fit of the final relative error, made one
// coefficient at a time so that the later ones make up for the rounding of the earlier.
#pragma once

#include "arithmetic.hpp"

#define NINETOOTHED_LIBM(name, x) per_lane([](f64 a) { return __builtin_##name(a); }, x)

namespace {

template <class V, class T>
NINETOOTHED_INLINE V polynomial(V, T only) {
    return all_of<V>(only);
}

// Terms are taken in pairs, which halves the chain of dependent operations.
template <class V, class T, class... Rest>
NINETOOTHED_INLINE V polynomial(V x, T first, T second, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return x * second + first;
    } else {
        return polynomial(x, rest...) * (x * x) + (x * second + first);
    }
}

// Adding this rounds a float to a whole number, and leaves that in the low bits.
constexpr f32 rounder = 0x1.8p23f;
constexpr f64 wide_rounder = 0x1.8p52;
constexpr f32 ln2_high = 0x1.62e4p-1f; // Short enough for its products to be exact.
constexpr f32 ln2_low = 0x1.7f7d1cp-20f;
constexpr f32 log2_e = 0x1.715476p0f;

// x * 2^n, for a whole n of up to 252 either way.
template <class V>
NINETOOTHED_INLINE V scale(V x, V n) {
    if constexpr (sizeof(V) == 64) {
        NINETOOTHED_X86("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
        return x;
    } else {
        const auto biased = bitcast<u32>(n + (rounder + 254)), half = biased >> 1;
        return x * bitcast<f32>(half << 23) * bitcast<f32>((biased - half) << 23);
    }
}

// factor * 2^(n + 64), for a whole n from -190 to 63. It takes half the work of `scale`.
template <class V>
NINETOOTHED_INLINE V small_power(V n, V factor) {
    return bitcast<f32>(bitcast<u32>(n + (rounder + 127 + 64)) << 23) * factor;
}

// exp(Sign * x) is 2^(Sign * n) * (1 + rest).
template <class V, int Sign = 1>
struct Power {
    V n, rest;

    NINETOOTHED_INLINE explicit Power(V x) : n(x * log2_e + rounder - rounder) {
        const V r = Sign > 0 ? x - n * ln2_high - n * ln2_low : n * ln2_high - x + n * ln2_low;
        rest =
            r * r *
                polynomial(r, 0.49999994f, 0.16666521f, 0.041668277f, 0.008368687f, 0.0013819822f) +
            r;
    }
};

// These keep a NaN.
template <class V>
NINETOOTHED_INLINE V at_most(V x, f32 limit) {
    return smin(all_of<V>(limit), x);
}
template <class V>
NINETOOTHED_INLINE V at_least(V x, f32 limit) {
    return smax(all_of<V>(limit), x);
}

// This one, the heart of a softmax, is ours in 64 bits too.
template <class V>
NINETOOTHED_INLINE V wide_exp(V x) {
    const V clamped = smax(all_of<V>(-746), smin(all_of<V>(710), x));
    const V n = clamped * 0x1.71547652b82fep0 + wide_rounder - wide_rounder;
    const V r = clamped - n * 0x1.62e42feep-1 - n * 0x1.a39ef35793c76p-33;
    const V rest =
        r * r *
            polynomial(r, 0.5000000000000001, 0.16666666666666669, 0.041666666666623824,
                       0.008333333333330039, 0.0013888888917367081, 0.00019841269863171557,
                       2.4801521057868204e-05, 2.7557268276905696e-06, 2.7620201591031547e-07,
                       2.5100472505694996e-08) +
        r;
    const auto biased = bitcast<u64>(n + (wide_rounder + 2046)), half = biased >> 1;
    return (x < -746 ? V{} : rest + 1) * bitcast<f64>(half << 52) *
           bitcast<f64>((biased - half) << 52);
}

// Many processors take a hundred cycles to underflow, and -inf is the usual padding. So where a
// result must be 0, here and below, it is 0 that is scaled.
template <class V>
NINETOOTHED_INLINE V exp(V x) {
    if constexpr (width<V> == 8) {
        return wide_exp(x);
    } else {
        const Power<V> power(at_least(at_most(x, 89), -104));
        return scale(x < -104 ? V{} : power.rest + 1, power.n);
    }
}

template <class V>
NINETOOTHED_INLINE V exp2(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(exp2, x);
    } else {
        const V clamped = at_least(at_most(x, 129), -151);
        const V n = clamped + rounder - rounder, f = clamped - n;
        const V rest = f * polynomial(f, 0.6931472f, 0.24022648f, 0.055503596f, 0.009618499f,
                                      0.001339097f, 0.0001532931f);
        return scale(x < -151 ? V{} : rest + 1, n);
    }
}

template <class V>
NINETOOTHED_INLINE V sigmoid(V x) {
    if constexpr (width<V> == 8) {
        return 1 / (1 + exp(-x));
    } else {
        // With s = 2^n, it is s / (s + 1 + rest). That cannot overflow, and with the error of
        // s + 1 put back, the denominator is rounded only once.
        const Power<V, -1> power(at_least(at_most(x, 20), -104));
        const V s = small_power(power.n, x < -104 ? V{} : all_of<V>(0x1p-64f)), sum = s + 1;
        return s / (sum + (power.rest + (s - (sum - 1))));
    }
}

// x is 2^n * (1 + fraction), with 1 + fraction between the square roots of 1/2 and 2.
template <class V>
struct Logarithm {
    V n, fraction;

    NINETOOTHED_INLINE explicit Logarithm(V x) {
        constexpr i32 root_of_half = 0x3f3504f3;
        const auto is_subnormal = x < 0x1p-126f;
        const auto shifted = bitcast<i32>(is_subnormal ? x * 0x1p23f : x) - root_of_half;
        n = convert<f32>(shifted >> 23) - (is_subnormal ? all_of<V>(23) : V{});
        fraction = bitcast<f32>((shifted & 0x7fffff) + root_of_half) - 1;
    }

    static NINETOOTHED_INLINE V with_special_values(V result, V x) {
        const V outside = x == 0 ? all_of<V>(-__builtin_inff()) : all_of<V>(__builtin_nanf(""));
        return x > 0 ? (x < __builtin_inff() ? result : x) : outside;
    }
};

template <class V>
NINETOOTHED_INLINE V log(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(log, x);
    } else {
        const auto [n, f] = Logarithm<V>(x);
        const V rest =
            f * f *
            polynomial(f, -0.49999988f, 0.33333325f, -0.250016f, 0.20002002f, -0.16608764f,
                       0.14181177f, -0.13244627f, 0.12908787f, -0.076233976f);
        return Logarithm<V>::with_special_values(n * ln2_high + (f + (n * ln2_low + rest)), x);
    }
}

template <class V>
NINETOOTHED_INLINE V log2(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(log2, x);
    } else {
        const auto [n, f] = Logarithm<V>(x);
        const V rest =
            f * polynomial(f, 0.44269505f, -0.7213475f, 0.4808966f, -0.36068293f, 0.2886151f,
                           -0.2399392f, 0.2042012f, -0.1883985f, 0.1867115f, -0.11591682f);
        return Logarithm<V>::with_special_values(n + (f + rest), x);
    }
}

template <class V>
NINETOOTHED_INLINE V tanh(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(tanh, x);
    } else {
        const V a = at_most(abs(x), 10), s = a * a;
        const V near = a * s *
                           polynomial(s, -0.33333316f, 0.1333272f, -0.053894535f, 0.021457793f,
                                      -0.0076658125f, 0.0017417567f) +
                       a;
        const Power<V> power(a + a);
        const V far = 1 - 2 / (scale(power.rest + 1, power.n) + 1);
        return with_sign_of(a < 0.75f ? near : far, x);
    }
}

template <class V>
NINETOOTHED_INLINE V erf(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(erf, x);
    } else {
        const V a = at_most(abs(x), 4);
        const V near = a * polynomial(a * a, 0.12837917f, -0.37612626f, 0.11283579f, -0.026853347f,
                                      0.005187162f, -0.0007997853f, 7.806903e-05f) +
                       a;
        const V far =
            1 - exp2(polynomial(a - 1, -2.6684167f, -3.8072214f, -1.2164017f, -0.059698775f,
                                0.013946043f, -0.002376722f, 0.0001954792f));
        return with_sign_of(a < 1 ? near : far, x);
    }
}

template <bool IsCosine, class V>
__attribute__((noinline, cold)) V sine_from_libm(V x, V near) {
    const V far =
        per_lane([](f32 a) { return IsCosine ? __builtin_cosf(a) : __builtin_sinf(a); }, x);
    return abs(x) > 0x1p24f ? far : near;
}

// In 64 bits, two terms of pi reduce any argument up to 2^24, and one polynomial covers a half
// turn.
template <bool IsCosine, class V>
NINETOOTHED_INLINE V sine(V x) {
    constexpr f64 offset = IsCosine ? 0.5 : 0;
    const auto wide = convert<f64>(abs(x));
    const auto rounded = wide * 0x1.45f306dc9c883p-2 + offset + wide_rounder;
    const auto turns = rounded - wide_rounder - offset;
    const auto r = wide - turns * 0x1.921fb54p1 - turns * 0x1.10b4611a62633p-29;
    const auto value = r * polynomial(r * r, 1.0, -0.16666659200467507, 0.008333056540633413,
                                      -0.0001980884700806763, 2.6040229007015e-06);
    V result = convert<f32>(bitcast<f64>(bitcast<u64>(value) ^ bitcast<u64>(rounded) << 63));
    if constexpr (!IsCosine) {
        result = bitcast<f32>(bitcast<u32>(result) ^ (bitcast<u32>(x) & 1u << 31));
    }
    return any_lane(abs(x) > 0x1p24f) ? sine_from_libm<IsCosine>(x, result) : result;
}

template <class V>
NINETOOTHED_INLINE V sin(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(sin, x);
    } else {
        return sine<false>(x);
    }
}

template <class V>
NINETOOTHED_INLINE V cos(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(cos, x);
    } else {
        return sine<true>(x);
    }
}

template <class V>
NINETOOTHED_INLINE V rsqrt(V x) {
    return 1 / square_root(x);
}

} // namespace

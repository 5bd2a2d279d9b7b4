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

// Row k has the coefficients of t^k in erf(i / 8 + t) - t, for each i. From 31 / 8 on, erf is 1.
alignas(64) constexpr f32 erf_pieces[5][32] = {
    {0.0f,       0.1403162f,  0.2763264f,  0.4041169f,  0.5204999f,  0.6232409f,  0.71115565f,
     0.7840751f, 0.8427008f,  0.8883882f,  0.92290014f, 0.94817007f, 0.96610516f, 0.97844374f,
     0.9866717f, 0.99199003f, 0.9953223f,  0.997346f,   0.9985373f,  0.99921703f, 0.999593f,
     0.9997946f, 0.9998994f,  0.99995214f, 0.9999779f,  0.9999901f,  0.9999957f,  0.9999982f,
     0.9999993f, 0.9999997f,  0.9999999f,  1.0f},
    {0.12837915f,  0.11088486f,  0.060013793f, -0.01964719f, -0.12121742f, -0.23650046f,
     -0.35706893f, -0.47525495f, -0.5848925f,  -0.68172604f, -0.7634789f,  -0.8296402f,
     -0.8810697f,  -0.91952777f, -0.947225f,   -0.96645415f, -0.97933304f, -0.98765916f,
     -0.9928577f,  -0.9959935f,  -0.9978217f,  -0.99885213f, -0.9994137f,  -0.9997098f,
     -0.99986076f, -0.99993527f, -0.9999708f,  -0.99998724f, -0.9999946f,  -0.9999978f,
     -0.9999991f,  -1.0f},
    {7.788427e-06f,   -0.13885573f,    -0.264999f,      -0.36761704f,
     -0.43940023f,    -0.47719494f,    -0.48223034f,    -0.4591836f,
     -0.41509098f,    -0.35803643f,    -0.29566914f,    -0.23423508f,
     -0.17842744f,    -0.13078427f,    -0.09238551f,    -0.062843464f,
     -0.041377805f,   -0.026249472f,   -0.01610702f,    -0.009458943f,
     -0.0053887847f,  -0.0029689497f,  -0.0016309276f,  -0.00081871386f,
     -0.00037134934f, -0.00020684492f, -0.00011747773f, -9.8319724e-05f,
     -7.525546e-05f,  -2.309931e-06f,  7.673485e-06f,   0.0f},
    {-0.3767241f,   -0.3582419f,    -0.30879417f,   -0.23474188f,
     -0.1464563f,   -0.055756498f,  0.02665673f,    0.092743196f,
     0.13815615f,   0.16227384f,    0.16739973f,    0.15784194f,
     0.13872543f,   0.114850074f,   0.090156354f,   0.067452714f,
     0.048263405f,  0.033052843f,   0.021752805f,   0.0137337735f,
     0.008348723f,  0.0049032513f,  0.002768862f,   0.0015126468f,
     0.0007987111f, 0.00041452085f, 0.00018773379f, 9.182157e-05f,
     2.997398e-05f, 2.3999717e-05f, 1.6615988e-06f, 0.0f},
    {0.014684307f,   0.06730069f,   0.12568092f,   0.16317916f,   0.18458803f,   0.17788748f,
     0.15754223f,    0.11913709f,   0.065859154f,  0.023456344f,  -0.002324462f, -0.032422114f,
     -0.036808178f,  -0.04552352f,  -0.0408909f,   -0.05586268f,  -0.023522153f, -0.020356486f,
     -0.009955098f,  -0.027216872f, -0.022894751f, -0.016634641f, 0.0014463683f, -0.005898873f,
     -0.012891167f,  0.0005070981f, 0.005416354f,  0.013987604f,  0.014239963f,  -0.001455644f,
     -0.0027711727f, 0.0f}};

// AVX-512 holds a table of 32 numbers in two registers. Only the low bits of an index count.
template <class V>
NINETOOTHED_INLINE V look_up(const f32 (&table)[32], V index) {
    V halves[2];
    __builtin_memcpy(halves, table, sizeof halves);
    NINETOOTHED_X86("vpermi2ps %2, %1, %0" : "+v"(index) : "v"(halves[0]), "vm"(halves[1]));
    return index;
}

template <class V>
NINETOOTHED_INLINE V erf(V x) {
    if constexpr (width<V> == 8) {
        return NINETOOTHED_LIBM(erf, x);
    } else if constexpr (sizeof(V) == 64) {
        const V a = at_most(abs(x), 3.875f), index = a + rounder / 8, t = a - (index - rounder / 8);
        const auto term = [&](int power) __attribute__((always_inline)) {
            return look_up(erf_pieces[power], index);
        };
        const V slope = ((term(4) * t + term(3)) * t + term(2)) * t + term(1);
        return with_sign_of(slope * t + t + term(0), x);
    } else {
        // It is 1 - exp(-y). Near 0 the power of two is 1, so nothing is lost in the subtraction.
        const V a = at_most(abs(x), 4);
        const Power<V, -1> power(a * polynomial(a, 0.12837917f, 0.63661957f, 0.102776304f,
                                                -0.01914782f, -0.00016951168f, 0.0016756871f,
                                                -0.00063737057f, 0.000118863514f, -9.388208e-06f) +
                                 a);
        const V s = bitcast<f32>(bitcast<u32>((rounder + 127) - power.n) << 23);
        return with_sign_of((1 - s) - s * power.rest, x);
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

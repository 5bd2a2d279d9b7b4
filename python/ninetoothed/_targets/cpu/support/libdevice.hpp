// The functions of NVIDIA's libdevice that libm lacks. They work in 64 bits.
#pragma once

#include <fenv.h>

#include "arithmetic.hpp"

// Clang has no built-ins for these, and <math.h> would clash with our names.
namespace libm {
extern "C" {
double j0(double) noexcept;
double j1(double) noexcept;
double jn(int, double) noexcept;
double y0(double) noexcept;
double y1(double) noexcept;
double yn(int, double) noexcept;
double lgamma_r(double, int *) noexcept;
}
} // namespace libm

namespace {
namespace device {

using namespace libm;

constexpr f64 pi = 0x1.921fb54442d18p1, root_of_pi = 0x1.c5bf891b4ef6bp0,
              root_of_two = 0x1.6a09e667f3bcdp0;
constexpr f64 infinity = __builtin_inf(), nan = __builtin_nan("");

// The volatile copies keep the arithmetic between the two changes of mode.
template <class F, class... T>
auto rounded(int mode, F function, volatile T... operands) {
    const int old = fegetround();
    fesetround(mode);
    const volatile auto result = function(T(operands)...);
    fesetround(old);
    return result;
}

// libm's own `lgamma` writes to a global.
inline f64 lgamma(f64 x) {
    int sign;
    return lgamma_r(x, &sign);
}

inline f64 norm(f64 a, f64 b, f64 c, f64 d) {
    return __builtin_hypot(__builtin_hypot(a, b), __builtin_hypot(c, d));
}

inline f64 sinpi(f64 x) {
    const f64 r = __builtin_remainder(x, 2), size = abs(r);
    const f64 value = __builtin_sin(pi * (size > 0.5 ? 1 - size : size));
    return with_sign_of(value, value == 0 ? x : r);
}

inline f64 cospi(f64 x) {
    return __builtin_sin(pi * (0.5 - abs(__builtin_remainder(x, 2))));
}

inline f64 erfcx(f64 x) {
    if (x < -27) {
        return infinity;
    }
    if (x < 25) {
        const f64 square = x * x;
        return __builtin_exp(square) * (1 + __builtin_fma(x, x, -square)) * __builtin_erfc(x);
    }
    f64 sum = 1, term = 1;
    for (int k = 1; k < 9; ++k) {
        sum += term *= (0.5 - k) / (x * x);
    }
    return sum / root_of_pi / x;
}

// Newton's method on erf(x) - y, from below, for |y| of up to 1/2.
inline f64 central_erfinv(f64 y) {
    f64 x = y * root_of_pi / 2;
    for (int i = 0; i < 5; ++i) {
        x -= (__builtin_erf(x) - y) * root_of_pi / 2 * __builtin_exp(x * x);
    }
    return y == 0 ? y : x;
}

inline f64 erfcinv(f64 y) {
    if (!(y > 0 && y < 2)) {
        return y == 0 ? infinity : y == 2 ? -infinity : nan;
    }
    if (y > 1.5) {
        return -erfcinv(2 - y);
    }
    if (y >= 0.5) {
        return central_erfinv(1 - y);
    }
    // The logarithm of erfc is concave, so Newton's method on it converges from above.
    const f64 target = __builtin_log(y);
    f64 x = __builtin_sqrt(-target);
    for (int i = 0; i < 6; ++i) {
        const f64 scaled = erfcx(x);
        x += (__builtin_log(scaled) - x * x - target) * scaled * root_of_pi / 2;
    }
    return x;
}

inline f64 erfinv(f64 y) {
    return abs(y) <= 0.5 ? central_erfinv(y) : with_sign_of(erfcinv(1 - abs(y)), y);
}
inline f64 normcdf(f64 x) {
    return __builtin_erfc(-x / root_of_two) / 2;
}
inline f64 normcdfinv(f64 p) {
    return 0 - root_of_two * erfcinv(2 * p);
}

// By the power series, or for large x by the asymptotic one.
inline f64 modified_bessel(int order, f64 x) {
    f64 sum = 1, term = 1;
    if (x < 30) {
        for (int k = 1; term > sum * 0x1p-54; ++k) {
            sum += term *= x * x / (4 * k * (k + order));
        }
        return order == 0 ? sum : sum * x / 2;
    }
    if (x == infinity) {
        return x;
    }
    for (int k = 1; k < 20; ++k) {
        sum += term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
    }
    const f64 root = __builtin_exp(x / 2);
    return root * (sum / __builtin_sqrt(2 * pi * x)) * root;
}

inline f64 cyl_bessel_i0(f64 x) {
    return modified_bessel(0, abs(x));
}
inline f64 cyl_bessel_i1(f64 x) {
    return with_sign_of(modified_bessel(1, abs(x)), x);
}

// The reciprocal of the upper word, to the precision of one.
inline f64 rcp64h(f64 x) {
    const auto upper = [](f64 value) { return bitcast<f64>(bitcast<u64>(value) >> 32 << 32); };
    return upper(1 / upper(x));
}

template <class T>
T reverse_bits(T x) {
    Unsigned<T> reversed = 0;
    for (int i = 0; i < bits<T>; ++i) {
        reversed = reversed << 1 | (as_unsigned(x) >> i & 1);
    }
    return reversed;
}

template <class T>
i32 leading_zeros(T x) {
    return x == 0 ? bits<T> : __builtin_clzll(as_unsigned(x)) - (64 - bits<T>);
}

inline u32 byte_perm(u32 low, u32 high, u32 selectors) {
    const u64 bytes = u64(high) << 32 | low;
    u32 result = 0;
    for (int i = 0; i < 4; ++i) {
        result |= u32(bytes >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
    }
    return result;
}

} // namespace device
} // namespace

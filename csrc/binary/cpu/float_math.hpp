// The float operators that the C library computes one element at a time. Each has an `exact` form,
// which calls that library, and a `quick` one that vectorises and gives NaN where it is not sure.
#pragma once

#include <ninetoothed/detail/elements.hpp>

#include <cmath>
#include <limits>

namespace ninetoothed::binary {

template <typename T>
constexpr T unsure = std::numeric_limits<T>::quiet_NaN();

// The same as fmod, while the quotient is an exact integer. Rounding can make the quotient too
// great by one but never too small, and either way the fused remainder is exact.
template <typename T>
NINETOOTHED_INLINE T quick_fmod(T a, T b) {
    const T dividend = std::fabs(a), divisor = std::fabs(b);
    const T quotient = std::trunc(dividend / divisor);
    const T left = std::fma(-quotient, divisor, dividend);
    const T remainder = std::copysign(left < 0 ? left + divisor : left, a);
    return quotient < 1 / std::numeric_limits<T>::epsilon() ? remainder : unsure<T>;
}

// Division that rounds down, as Python and NumPy do it, built on the remainder that fmod gives.
template <bool Remainder>
struct FloorDivision {
    template <typename Isa, typename T>
    static constexpr bool has_quick = Isa::has_fma;

    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        return finish(a, b, quick_fmod(a, b));
    }

    template <typename T>
    static T exact(T a, T b) {
        return !Remainder && b == 0 ? a / b : finish(a, b, std::fmod(a, b));
    }

    template <typename T>
    NINETOOTHED_INLINE static T finish(T a, T b, T left) {
        const bool wrong_sign = (left != 0) & ((b < 0) != (left < 0));
        if constexpr (Remainder) {
            return std::copysign(wrong_sign ? left + b : left, b);
        } else {
            // An integer but for rounding, so it is taken to the nearest one.
            const T quotient = (a - left) / b - (wrong_sign ? 1 : 0);
            const T below = std::floor(quotient);
            const T nearest = below + (quotient - below > T{0.5} ? 1 : 0);
            return quotient == 0 ? std::copysign(T{0}, a) * std::copysign(T{1}, b) : nearest;
        }
    }
};

// The sum of `coefficient(n) * x^n` for n from `First` to `Last`, by Horner's rule.
template <double (*coefficient)(int), int Last, int First = 0>
NINETOOTHED_INLINE double series(double x) {
    constexpr double constant = coefficient(First);
    if constexpr (First == Last) {
        return constant;
    } else {
        return constant + x * series<coefficient, Last, First + 1>(x);
    }
}

constexpr double inverse_odd(int n) {
    return 1.0 / (2 * n + 1);
}

constexpr double inverse_factorial(int n) {
    return n == 0 ? 1.0 : inverse_factorial(n - 1) / n;
}

// The two below work in double, where plain Taylor series leave a thousandth of a float's last
// place. There is no wider type to do the same for doubles.
struct FloatOnly {
    template <typename Isa, typename T>
    static constexpr bool has_quick = std::is_same_v<T, float>;
};

struct Power : FloatOnly {
    NINETOOTHED_INLINE float operator()(float a, float b) const {
        using detail::bit_cast;
        constexpr double ln2 = 0.693147180559945309417;

        // |a| = 2^exponent * m, with m from sqrt(1/2) to sqrt(2), and ln m = 2 atanh(s).
        const int32_t bits = bit_cast<int32_t>(std::fabs(a));
        const int32_t exponent = (bits - 0x3f3504f3) >> 23;
        const double m = bit_cast<float>(bits - exponent * (1 << 23));
        const double s = (m - 1) / (m + 1);
        const double logarithm = exponent + s * (2 / ln2) * series<inverse_odd, 6>(s * s);

        // Adding `shift` rounds to an integer, and leaves a biased exponent in the low bits.
        constexpr double shift = 0x1.8p52 + 1023;
        const double unbounded = b * logarithm;
        const double t = unbounded > 200 ? 200 : unbounded < -200 ? -200 : unbounded;
        const double shifted = t + shift;
        const double scale = bit_cast<double>(bit_cast<uint64_t>(shifted) << 52);
        const double fraction = t - (shifted - shift);
        const auto power = static_cast<float>(scale * series<inverse_factorial, 9>(fraction * ln2));

        // The same trick tells whether b is an integer, and whether it is odd.
        const float rounded = std::fabs(b) + 0x1p23f;
        const bool integer = rounded - 0x1p23f == std::fabs(b);
        const uint32_t sign = bit_cast<uint32_t>(a) & (bit_cast<uint32_t>(rounded) << 31);
        const bool ordinary = (bits >= 1 << 23) & (bits < 0xff << 23) & (std::fabs(b) < 0x1p22f);
        return ordinary & ((a > 0) | integer) ? bit_cast<float>(bit_cast<uint32_t>(power) | sign)
                                              : unsure<float>;
    }

    template <typename T>
    static T exact(T a, T b) {
        // C libraries differ on whether these two hold for a signalling NaN.
        return b == 0 || a == 1 ? 1 : std::pow(a, b);
    }
};

struct ArcTangent : FloatOnly {
    NINETOOTHED_INLINE float operator()(float a, float b) const {
        constexpr double pi = 3.14159265358979323846, tan_eighth_pi = 0.41421356237309505;
        const double y = std::fabs(a), x = std::fabs(b);
        // Reflections bring the angle within pi/4, and a turn by pi/4 within pi/8.
        const double rise = y > x ? x : y, run = y > x ? y : x;
        const bool turn = rise > tan_eighth_pi * run;
        const double t = (turn ? rise - run : rise) / (turn ? rise + run : run);
        const double octant = t * series<inverse_odd, 11>(-t * t) + (turn ? pi / 4 : 0);
        const double quadrant = y > x ? pi / 2 - octant : octant;
        const double angle =
            std::copysign(1.0, static_cast<double>(b)) < 0 ? pi - quadrant : quadrant;
        return std::copysign(static_cast<float>(angle), a);
    }

    template <typename T>
    static T exact(T a, T b) {
        return std::atan2(a, b);
    }
};

} // namespace ninetoothed::binary

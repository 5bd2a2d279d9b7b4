// The float operators that the C library computes one element at a time. Each has an `exact` form,
// which calls that library, and a quick one, which vectorises and gives NaN where it is not sure.
// The quick forms need a fused multiply-add. Their series are Taylor's.
#pragma once

#include <ninetoothed/detail/elements.hpp>

#include <cmath>
#include <limits>

namespace ninetoothed::binary {

template <typename T>
constexpr T unsure = std::numeric_limits<T>::quiet_NaN();

// Adding this to a smaller positive number rounds that to an integer, which ends up in the low
// bits.
template <typename T>
constexpr T rounder = 1 / std::numeric_limits<T>::epsilon();

// Division that rounds down, or its remainder, as Python and NumPy have them.
template <bool Remainder>
struct FloorDivision {
    // The nearest integer to the quotient is the truncated one or the next. Either way the fused
    // remainder is exact, and its sign tells which.
    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        const T dividend = std::fabs(a), divisor = std::fabs(b);
        const T nearest = dividend / divisor + rounder<T> - rounder<T>;
        const T left = std::fma(-nearest, divisor, dividend);
        const T sign = std::copysign(T{1}, a) * std::copysign(T{1}, b);
        // Where the signs differ, rounding down takes the magnitude up.
        const T step = sign * left < 0 ? sign : 0;
        const T result = Remainder ? std::copysign(std::fma(step, divisor, left), b)
                                   : std::copysign(nearest - step, sign);
        const bool is_sure = (nearest < rounder<T> / 8) & (left == left);
        return is_sure ? result : unsure<T>;
    }

    template <typename T>
    static T exact(T a, T b) {
        const T left = std::fmod(a, b);
        const bool wrong_sign = left != 0 && (b < 0) != (left < 0);
        if (Remainder) {
            return std::copysign(wrong_sign ? left + b : left, b);
        }
        if (b == 0) {
            return a / b;
        }
        // An integer but for rounding, so it is taken to the nearest one.
        const T quotient = (a - left) / b - (wrong_sign ? 1 : 0);
        const T below = std::floor(quotient);
        return quotient == 0 ? std::copysign(T{0}, a / b) : below + (quotient - below > T{0.5});
    }
};

constexpr double inverse_odd(int n) {
    return 1.0 / (2 * n + 1);
}

constexpr double inverse_factorial(int n) {
    return n == 0 ? 1.0 : inverse_factorial(n - 1) / n;
}

// The sum of `coefficient(n) * x^((n - First) / Step)` for n from `First` to `Last`.
template <double (*coefficient)(int), int First, int Last, int Step = 1, typename T>
NINETOOTHED_INLINE T series(T x) {
    constexpr T constant = static_cast<T>(coefficient(First));
    if constexpr (First + Step > Last) {
        return constant;
    } else if constexpr (Step == 1) {
        // The odd and the even terms are summed side by side, which halves the wait.
        return std::fma(x, series<coefficient, First + 1, Last, 2>(x * x),
                        series<coefficient, First, Last, 2>(x * x));
    } else {
        return std::fma(x, series<coefficient, First + Step, Last, Step>(x), constant);
    }
}

// A number with about twice the digits of a T.
template <typename T>
struct Pair {
    T high, low;

    // The right side must not be the greater, unless the left is 0.
    NINETOOTHED_INLINE Pair operator+(Pair other) const {
        const T sum = high + other.high;
        return {sum, (high - sum + other.high) + (low + other.low)};
    }

    NINETOOTHED_INLINE Pair operator*(Pair other) const {
        const T product = high * other.high;
        const T error = std::fma(high, other.high, -product);
        return {product, std::fma(high, other.low, std::fma(low, other.high, error))};
    }

    // `factor` must be 0 or a power of two, of either sign.
    NINETOOTHED_INLINE Pair scaled(T factor) const { return {high * factor, low * factor}; }

    NINETOOTHED_INLINE static Pair quotient(T dividend, Pair divisor) {
        const T inverse = 1 / divisor.high, first = dividend * inverse;
        const T left = std::fma(-first, divisor.low, std::fma(-first, divisor.high, dividend));
        return {first, left * inverse};
    }

    static constexpr Pair nearest(Pair<double> value) {
        const T high = static_cast<T>(value.high);
        return {high, static_cast<T>(value.high - high + value.low)};
    }
};

struct Power {
    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
        using detail::bit_cast;
        constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
        constexpr T bias = std::numeric_limits<T>::max_exponent - 1;

        // |a| = 2^exponent * mantissa, with a mantissa from sqrt(1/2) to sqrt(2).
        const T base = std::fabs(a);
        const Bits one = bit_cast<Bits>(T{1}), least = bit_cast<Bits>(T(0.7071067811865476));
        const Bits biased = (bit_cast<Bits>(base) + one - least) >> fraction_bits;
        const T exponent = bit_cast<T>(bit_cast<Bits>(rounder<T>) | biased) - (rounder<T> + bias);
        const T mantissa = bit_cast<T>(bit_cast<Bits>(base) + one - (biased << fraction_bits));
        const T magnitude = raise(exponent, mantissa, b);

        const T rounded = std::fabs(b) + rounder<T>;
        const Bits odd = bit_cast<Bits>(rounded) << (8 * sizeof(T) - 1);
        const T power = bit_cast<T>(bit_cast<Bits>(magnitude) | (bit_cast<Bits>(a) & odd));
        const bool is_real = (a > 0) | (rounded - rounder<T> == std::fabs(b));
        constexpr T smallest = std::numeric_limits<T>::min(),
                    largest = std::numeric_limits<T>::max();
        const bool is_ordinary =
            (base >= smallest) & (base <= largest) & (std::fabs(b) < rounder<T>);
        return (is_real & is_ordinary) ? power : unsure<T>;
    }

    template <typename T>
    static T exact(T a, T b) {
        // C libraries differ on whether these two hold for a signalling NaN.
        return b == 0 || a == 1 ? 1 : std::pow(a, b);
    }

private:
    static constexpr Pair<double> ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

    // Adding this rounds to an integer of either sign, and gives it the bias of an exponent.
    static constexpr double shift = 1.5 * rounder<double> + 1023;

    NINETOOTHED_INLINE static double power_of_two(double shifted) {
        return detail::bit_cast<double>(detail::bit_cast<uint64_t>(shifted) << 52);
    }

    // Both forms take ln m as 2 atanh((m - 1) / (m + 1)). A float needs only a double's digits.
    NINETOOTHED_INLINE static float raise(float exponent, float mantissa, float b) {
        const double s = (mantissa - 1.0) / (mantissa + 1.0);
        const double atanh = s * series<inverse_odd, 0, 6>(s * s);
        const double t = b * std::fma(atanh, 2 / ln2.high, static_cast<double>(exponent));
        const double shifted = t + shift, rest = (t - (shifted - shift)) * ln2.high;
        const double power = power_of_two(shifted) * series<inverse_factorial, 0, 9>(rest);
        return std::fabs(static_cast<float>(t)) < 1000 ? static_cast<float>(power) : unsure<float>;
    }

    NINETOOTHED_INLINE static double raise(double exponent, double mantissa, double b) {
        using Wide = Pair<double>;
        constexpr Wide third = {1.0 / 3, 0x1.5555555555555p-56};
        const Wide s = Wide::quotient(mantissa - 1, Wide{1, 0} + Wide{mantissa, 0});
        const Wide square = s * s;
        const Wide tail = square * Wide{series<inverse_odd, 2, 12>(square.high), 0};
        const Wide atanh = s + s * square * (third + tail);
        const Wide t = (ln2 * Wide{exponent, 0} + atanh.scaled(2)) * Wide{b, 0};

        const double shifted = std::fma(t.high, 1 / ln2.high, shift), twos = shifted - shift;
        const double rest = std::fma(-twos, ln2.high, t.high);
        const Wide exp =
            Wide{1, 0} + Wide{rest, rest * rest * series<inverse_factorial, 2, 14>(rest)};
        const double low = std::fma(std::fma(-twos, ln2.low, t.low), exp.high + exp.low, exp.low);
        return std::fabs(t.high) < 700 ? power_of_two(shifted) * (exp.high + low) : unsure<double>;
    }
};

struct ArcTangent {
    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        using Wide = Pair<T>;
        constexpr Wide right_angle = Wide::nearest({0x1.921fb54442d18p0, 0x1.1a62633145c07p-54});
        constexpr Wide atan_of_half = Wide::nearest({0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56});
        constexpr bool is_double = sizeof(T) == 8;

        // Reflections leave a slope of at most 1. Turning by a slope of 0, 1/2 or 1 then leaves one
        // of at most 1/4, whose numerator is exact.
        const T y = std::fabs(a), x = std::fabs(b);
        const T rise = y > x ? x : y, run = y > x ? y : x;
        const T is_steep = 4 * rise > 3 * run ? 1 : 0, is_turned = 4 * rise > run ? 1 : 0;
        const T slope = (is_steep + is_turned) / 2, is_half = is_turned - is_steep;
        const Wide turn = {std::fma(is_half, atan_of_half.high, is_steep * (right_angle.high / 2)),
                           std::fma(is_half, atan_of_half.low, is_steep * (right_angle.low / 2))};
        Wide t = Wide::quotient(rise - slope * run, Wide{run, 0} + Wide{slope * rise, 0});
        const T square = -t.high * t.high;
        t.low =
            std::fma(t.high * square, series<inverse_odd, 1, is_double ? 13 : 6>(square), t.low);

        const T side = std::copysign(T{1}, b);
        const Wide angle =
            right_angle.scaled(y > x ? 1 : 1 - side) + (turn + t).scaled(y > x ? -side : side);

        // Within these bounds nothing above overflows, or loses digits that matter to underflow.
        constexpr T bound = is_double ? 0x1p450 : 0x1p45;
        const T least = rise == 0 ? run : rise;
        const bool is_sure = (run < bound) & (least > 1 / bound);
        return is_sure ? std::copysign(angle.high + angle.low, a) : unsure<T>;
    }

    template <typename T>
    static T exact(T a, T b) {
        return std::atan2(a, b);
    }
};

} // namespace ninetoothed::binary

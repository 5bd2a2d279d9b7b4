// The C++ type of each dtype. Include <ninetoothed/binary.hpp> rather than this file.
#pragma once

#include <ninetoothed.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

// A loop is vectorised only if all that it calls is inlined.
#define NINETOOTHED_INLINE [[gnu::always_inline]] inline

namespace ninetoothed {
namespace detail {

template <typename To, typename From>
NINETOOTHED_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

// Rounding twice to nearest can miss the nearest value. So on the way to 16 bits a number is cut
// to a float, whose last bit is set if anything was lost: "rounding to odd".
template <typename Number>
NINETOOTHED_INLINE float round_to_odd(Number number) {
    if constexpr (std::is_same_v<Number, float> || sizeof(Number) <= 2) {
        return static_cast<float>(number);
    } else if constexpr (std::is_integral_v<Number> && sizeof(Number) == 8) {
        const uint64_t bits = static_cast<uint64_t>(number);
        const uint64_t odd = (bits | ((bits & 0x7ff) + 0x7ff)) & ~uint64_t{0x7ff};
        const uint64_t magnitude = std::is_signed_v<Number> && (bits >> 63) ? 0 - bits : bits;
        return round_to_odd(static_cast<double>(static_cast<Number>(magnitude >> 53 ? odd : bits)));
    } else {
        const double wide = static_cast<double>(number);
        const float nearest = static_cast<float>(wide);
        const double back = static_cast<double>(nearest);
        const uint32_t too_far = __builtin_fabs(back) > __builtin_fabs(wide);
        const uint32_t inexact = back != wide;
        return bit_cast<float>((bit_cast<uint32_t>(nearest) - too_far) | inexact);
    }
}

// The formats have no branches, so that loops over them are vectorised.
struct Float16Format {
    NINETOOTHED_INLINE static float widen(uint16_t half) {
        const uint32_t sign = (half & 0x8000u) << 16;
        const int32_t shifted = (half & 0x7fff) << 13;
        const int32_t normal = shifted + (shifted >= 0x1f << 23 ? 224 << 23 : 112 << 23);
        // A subnormal is what is left of 1.fraction * 2^-14 without the 1.
        const float subnormal = bit_cast<float>(shifted + (113 << 23)) - 0x1p-14f;
        const int32_t small = -static_cast<int32_t>(shifted < 1 << 23);
        const int32_t magnitude = (bit_cast<int32_t>(subnormal) & small) | (normal & ~small);
        return bit_cast<float>(sign | static_cast<uint32_t>(magnitude));
    }

    NINETOOTHED_INLINE static uint16_t narrow(float value) {
        const uint32_t bits = bit_cast<uint32_t>(value);
        const int32_t magnitude = static_cast<int32_t>(bits & 0x7fffffff);
        const int32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
        const int32_t nan = 0x7e00 | (magnitude >> 13 & 0x3ff);
        const int32_t large = magnitude > 0xff << 23 ? nan : normal < 0x7c00 ? normal : 0x7c00;
        // Floats from 0.5 to 1 are as far apart as subnormal halves, so the addition rounds.
        const int32_t subnormal = bit_cast<int32_t>(bit_cast<float>(magnitude) + 0.5f) & 0x7ff;
        const int32_t small = -static_cast<int32_t>(magnitude < 113 << 23);
        const uint32_t result = static_cast<uint32_t>((subnormal & small) | (large & ~small));
        return static_cast<uint16_t>((bits >> 16 & 0x8000) | result);
    }
};

struct BFloat16Format {
    NINETOOTHED_INLINE static float widen(uint16_t half) {
        return bit_cast<float>(static_cast<uint32_t>(half) << 16);
    }

    NINETOOTHED_INLINE static uint16_t narrow(float value) {
        const uint32_t bits = bit_cast<uint32_t>(value);
        // Rounding would carry some NaNs into an infinity or a zero.
        const bool nan = static_cast<int32_t>(bits & 0x7fffffff) > 0xff << 23;
        const uint32_t rounded = nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1);
        return static_cast<uint16_t>(rounded >> 16);
    }
};

// A 16-bit float. It converts to `float`, and from any number, rounding once to nearest even.
template <typename Format>
struct Half {
    uint16_t bits;

    Half() = default;

    template <typename Number, typename = std::enable_if_t<std::is_arithmetic_v<Number>>>
    NINETOOTHED_INLINE Half(Number number) : bits(Format::narrow(round_to_odd(number))) {}

    template <typename Other>
    NINETOOTHED_INLINE explicit Half(Half<Other> other) : Half(static_cast<float>(other)) {}

    NINETOOTHED_INLINE operator float() const { return Format::widen(bits); }
};

} // namespace detail

using float16 = detail::Half<detail::Float16Format>;
using bfloat16 = detail::Half<detail::BFloat16Format>;

namespace detail {

template <typename T>
constexpr bool is_half = std::is_same_v<T, float16> || std::is_same_v<T, bfloat16>;

template <typename T>
constexpr int data_type_of() {
    if constexpr (std::is_same_v<T, bool>) {
        return NINETOOTHED_BOOL;
    } else if constexpr (std::is_integral_v<T> && sizeof(T) <= 8) {
        return (std::is_signed_v<T> ? NINETOOTHED_INT8 : NINETOOTHED_UINT8) +
               __builtin_ctz(sizeof(T));
    } else if constexpr (is_half<T>) {
        return std::is_same_v<T, float16> ? NINETOOTHED_FLOAT16 : NINETOOTHED_BFLOAT16;
    } else {
        static_assert(
            std::is_same_v<T, float> || std::is_same_v<T, double>,
            "an element is a bool, an integer, a float16, a bfloat16, a float or a double");
        return std::is_same_v<T, float> ? NINETOOTHED_FLOAT32 : NINETOOTHED_FLOAT64;
    }
}

// Elements need not be aligned, and any byte but 0 is a true bool.
template <typename T>
NINETOOTHED_INLINE T load(const char *address) {
    if constexpr (std::is_same_v<T, bool>) {
        return *address != 0;
    } else if constexpr (is_half<T>) {
        T value;
        value.bits = load<uint16_t>(address);
        return value;
    } else {
        T value;
        std::memcpy(&value, address, sizeof value);
        return value;
    }
}

template <typename T>
NINETOOTHED_INLINE void store(char *address, T value) {
    if constexpr (std::is_same_v<T, bool>) {
        *address = value ? 1 : 0;
    } else if constexpr (is_half<T>) {
        store(address, value.bits);
    } else {
        std::memcpy(address, &value, sizeof value);
    }
}

} // namespace detail
} // namespace ninetoothed

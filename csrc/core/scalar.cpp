#include "core/scalar.hpp"

#include "core/array.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <cinttypes>
#include <cmath>
#include <cstring>

namespace ninetoothed::core {
namespace {

bool is_signed_integer(int dtype) {
    return dtype <= NINETOOTHED_INT64;
}

bool is_integer(int dtype) {
    return dtype <= NINETOOTHED_UINT64;
}

// Rounds once: going through a float would round twice. Without infinities, overflow gives NaN.
int64_t narrow(double value, int exponent_bits, int fraction_bits, bool has_infinity = true) {
    const int64_t sign = int64_t{std::signbit(value)} << (exponent_bits + fraction_bits);
    const int64_t nan = (int64_t{1} << (exponent_bits + fraction_bits)) - 1;
    const int64_t overflow = has_infinity ? nan >> fraction_bits << fraction_bits : nan;
    if (!std::isfinite(value) || value == 0) {
        return sign | (std::isnan(value) ? nan : value == 0 ? 0 : overflow);
    }
    const int least_exponent = 2 - (1 << (exponent_bits - 1));
    const int exponent = std::max(std::ilogb(value), least_exponent);
    // The leading one is among the units, and a carry out of them raises the exponent.
    const int64_t units = std::llrint(std::scalbn(std::fabs(value), fraction_bits - exponent));
    return sign | std::min((int64_t{exponent - least_exponent} << fraction_bits) + units, overflow);
}

double widen(int64_t bits, int exponent_bits, int fraction_bits, bool has_infinity = true) {
    const int64_t nan = (int64_t{1} << (exponent_bits + fraction_bits)) - 1;
    const int64_t infinity = nan >> fraction_bits << fraction_bits, magnitude = bits & nan;
    const int exponent = std::max(static_cast<int>(magnitude >> fraction_bits), 1);
    const auto units = static_cast<double>(magnitude - (int64_t{exponent - 1} << fraction_bits));
    double value = std::scalbn(units, exponent + 1 - (1 << (exponent_bits - 1)) - fraction_bits);
    if (magnitude >= (has_infinity ? infinity : nan)) {
        value = magnitude == infinity ? INFINITY : NAN;
    }
    return bits & (nan + 1) ? -value : value;
}

} // namespace

NineToothedResult convert_scalar(const char *name, double value, int dtype,
                                 int64_t &bits) noexcept {
    switch (dtype) {
    case NINETOOTHED_FLOAT64:
        bits = read_scalar(&value, dtype);
        break;
    case NINETOOTHED_FLOAT32: {
        const float rounded = static_cast<float>(value);
        bits = read_scalar(&rounded, dtype);
        break;
    }
    case NINETOOTHED_FLOAT16:
        bits = narrow(value, 5, 10);
        break;
    case NINETOOTHED_BFLOAT16:
        bits = narrow(value, 8, 7);
        break;
    case NINETOOTHED_FLOAT8_E5M2:
        bits = narrow(value, 5, 2);
        break;
    case NINETOOTHED_FLOAT8_E4M3:
        bits = narrow(value, 4, 3, false);
        break;
    case NINETOOTHED_BOOL:
        bits = value != 0;
        break;
    default:
        if (dtype == NINETOOTHED_UINT64 && value > -1 && value < 0x1p64) {
            bits = static_cast<int64_t>(static_cast<uint64_t>(value));
        } else if (dtype != NINETOOTHED_UINT64 && value >= -0x1p63 && value < 0x1p63) {
            return convert_scalar(name, static_cast<int64_t>(value), dtype, bits);
        } else {
            return fail(NINETOOTHED_BAD_PARAM, "`%s` is %g, which does not fit in %s", name, value,
                        data_type_name(dtype));
        }
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult convert_scalar(const char *name, int64_t value, int dtype,
                                 int64_t &bits) noexcept {
    if (!is_integer(dtype)) {
        return convert_scalar(name, static_cast<double>(value), dtype, bits);
    }
    bits = read_scalar(&value, dtype);
    if (bits != value) {
        return fail(NINETOOTHED_BAD_PARAM, "`%s` is %" PRId64 ", which does not fit in %s", name,
                    value, data_type_name(dtype));
    }
    return NINETOOTHED_SUCCESS;
}

double scalar_value(int64_t bits, int dtype) noexcept {
    const auto as = [bits](auto value) -> double {
        std::memcpy(&value, &bits, sizeof value);
        return static_cast<double>(value);
    };
    switch (dtype) {
    case NINETOOTHED_FLOAT64:
        return as(double{});
    case NINETOOTHED_FLOAT32:
        return as(float{});
    case NINETOOTHED_FLOAT16:
        return widen(bits, 5, 10);
    case NINETOOTHED_BFLOAT16:
        return widen(bits, 8, 7);
    case NINETOOTHED_FLOAT8_E5M2:
        return widen(bits, 5, 2);
    case NINETOOTHED_FLOAT8_E4M3:
        return widen(bits, 4, 3, false);
    case NINETOOTHED_UINT64:
        return as(uint64_t{});
    default:
        return as(int64_t{});
    }
}

int64_t read_scalar(const void *data, int dtype) noexcept {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    const auto read = [data](auto value) -> int64_t {
        std::memcpy(&value, data, sizeof value);
        return value;
    };
    const bool is_signed = is_signed_integer(dtype);
    switch (data_type_size(dtype)) {
    case 1:
        return dtype == NINETOOTHED_BOOL ? read(uint8_t{}) != 0
               : is_signed               ? read(int8_t{})
                                         : read(uint8_t{});
    case 2:
        return is_signed ? read(int16_t{}) : read(uint16_t{});
    case 4:
        return is_signed ? read(int32_t{}) : read(uint32_t{});
    default:
        return read(int64_t{});
    }
}

} // namespace ninetoothed::core

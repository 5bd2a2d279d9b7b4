#include "numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace {

static_assert(std::numeric_limits<Number>::digits >= 64);

struct Format {
    int exponent_bits, fraction_bits;

    int bias() const { return (1 << (exponent_bits - 1)) - 1; }
    int all_ones() const { return (1 << exponent_bits) - 1; }
};

Format format_of(int dtype) {
    constexpr Format formats[] = {{5, 10}, {8, 7}, {8, 23}, {11, 52}};
    return formats[dtype - NINETOOTHED_FLOAT16];
}

int exponent_of(Number value, Format format) {
    return value == 0 ? 1 - format.bias() : std::max(std::ilogb(value), 1 - format.bias());
}

} // namespace

Number load(const char *element, int dtype) {
    uint64_t bits = 0;
    const int size = element_size(dtype), unused = 64 - 8 * size;
    std::memcpy(&bits, element, size);
    if (dtype == NINETOOTHED_BOOL) {
        return bits != 0;
    }
    if (!is_float(dtype)) {
        return is_signed_integer(dtype) ? Number(int64_t(bits << unused) >> unused) : Number(bits);
    }
    const Format format = format_of(dtype);
    const uint64_t one = uint64_t{1} << format.fraction_bits, fraction = bits % one;
    const int exponent = static_cast<int>(bits / one & format.all_ones());
    Number size_of_value = fraction == 0 ? INFINITY : NAN;
    if (exponent != format.all_ones()) {
        size_of_value = std::ldexp(Number(exponent == 0 ? fraction : one + fraction),
                                   std::max(exponent, 1) - format.bias() - format.fraction_bits);
    }
    return bits >> (8 * size - 1) ? -size_of_value : size_of_value;
}

std::vector<Number> load_all(const std::vector<char *> &elements, int dtype) {
    std::vector<Number> values(elements.size());
    std::transform(elements.begin(), elements.end(), values.begin(),
                   [dtype](const char *element) { return load(element, dtype); });
    return values;
}

void store(char *element, int dtype, Number value) {
    const int size = element_size(dtype);
    uint64_t bits;
    if (is_float(dtype)) {
        const Format format = format_of(dtype);
        bits = uint64_t(format.all_ones()) << format.fraction_bits | std::isnan(value);
        if (std::isfinite(value)) {
            // A normal number's leading one carries into its exponent.
            bits =
                (uint64_t(exponent_of(value, format) + format.bias() - 1) << format.fraction_bits) +
                static_cast<uint64_t>(std::fabs(value) / spacing(value, dtype));
        }
        bits |= uint64_t{std::signbit(value)} << (8 * size - 1);
    } else {
        bits = value < 0 ? 0 - static_cast<uint64_t>(-value) : static_cast<uint64_t>(value);
    }
    std::memcpy(element, &bits, size);
}

Number convert(Number value, int dtype) {
    if (!is_float(dtype)) {
        char element[8];
        store(element, dtype, value);
        return load(element, dtype);
    }
    if (!std::isfinite(value)) {
        return value;
    }
    const Number unit = spacing(value, dtype), nearest = std::rint(value / unit) * unit;
    const Format format = format_of(dtype);
    return exponent_of(nearest, format) > format.bias() ? nearest * INFINITY : nearest;
}

Number spacing(Number value, int dtype) {
    const Format format = format_of(dtype);
    return std::ldexp(Number{1}, exponent_of(value, format) - format.fraction_bits);
}

bool same(Number left, Number right) {
    return std::isnan(left) ? std::isnan(right)
                            : left == right && std::signbit(left) == std::signbit(right);
}

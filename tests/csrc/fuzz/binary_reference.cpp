#include "binary_reference.hpp"

#include <algorithm>
#include <cmath>

namespace {

__extension__ typedef __int128 Wide;

bool is_among(int op, std::initializer_list<int> ops) {
    return std::count(ops.begin(), ops.end(), op) > 0;
}

bool compares(int op) {
    return op >= NINETOOTHED_OP_EQ && op <= NINETOOTHED_OP_GE;
}

bool holds_all_of(int wide, int narrow) {
    const int spare_bytes = element_size(wide) - element_size(narrow);
    return is_signed_integer(wide) == is_signed_integer(narrow)
               ? spare_bytes >= 0
               : is_signed_integer(wide) && spare_bytes > 0;
}

// With 16-bit floats already widened.
int promote(int a, int b) {
    if (is_float(a) || is_float(b)) {
        const bool is_double = a == NINETOOTHED_FLOAT64 || b == NINETOOTHED_FLOAT64;
        return is_double ? NINETOOTHED_FLOAT64 : NINETOOTHED_FLOAT32;
    }
    if (a == NINETOOTHED_BOOL || b == NINETOOTHED_BOOL) {
        return a == NINETOOTHED_BOOL ? b : a;
    }
    for (int width = 0; width < 4; ++width) {
        for (const int dtype : {NINETOOTHED_UINT8 + width, NINETOOTHED_INT8 + width}) {
            if (holds_all_of(dtype, a) && holds_all_of(dtype, b)) {
                return dtype;
            }
        }
    }
    return NINETOOTHED_FLOAT64;
}

bool compare(int op, Number a, Number b) {
    const bool answers[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
    return answers[op - NINETOOTHED_OP_EQ];
}

uint64_t power(Wide base, Wide exponent) {
    if (exponent < 0) {
        return base == 1 || base == -1 ? power(base, -exponent) : 0;
    }
    const uint64_t root = exponent == 0 ? 1 : power(base, exponent / 2);
    return root * root * (exponent % 2 != 0 ? static_cast<uint64_t>(base) : 1);
}

// Only the low 64 bits count.
Wide on_integers(int op, Wide a, Wide b, int width) {
    const Wide quotient = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    const int shift = b < 0 || b >= width ? 64 : static_cast<int>(b);
    switch (op) {
    case NINETOOTHED_OP_ADD:
        return a + b;
    case NINETOOTHED_OP_SUB:
        return a - b;
    case NINETOOTHED_OP_MUL:
        return static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
    case NINETOOTHED_OP_FLOOR_DIV:
        return quotient;
    case NINETOOTHED_OP_MOD:
        return b == 0 ? 0 : a - quotient * b;
    case NINETOOTHED_OP_POW:
        return power(a, b);
    case NINETOOTHED_OP_MAX:
        return std::max(a, b);
    case NINETOOTHED_OP_MIN:
        return std::min(a, b);
    case NINETOOTHED_OP_AND:
        return a & b;
    case NINETOOTHED_OP_OR:
        return a | b;
    case NINETOOTHED_OP_XOR:
        return a ^ b;
    case NINETOOTHED_OP_SHL:
        return shift == 64 ? 0 : static_cast<uint64_t>(a) << shift;
    default:
        return a >> shift;
    }
}

// Python's divmod, which NumPy follows.
template <typename T>
std::pair<T, T> divide_with_remainder(T a, T b) {
    T left = std::fmod(a, b);
    if (b == 0) {
        return {a / b, left};
    }
    T quotient = (a - left) / b;
    if (left != 0 && (left < 0) != (b < 0)) {
        left += b;
        quotient -= 1;
    }
    const T whole = std::floor(quotient);
    return {quotient == 0               ? std::copysign(T{0}, a / b)
            : quotient - whole > T{0.5} ? whole + 1
                                        : whole,
            left == 0 ? std::copysign(T{0}, b) : left};
}

template <typename T>
T on_floats(int op, T a, T b) {
    switch (op) {
    case NINETOOTHED_OP_ADD:
        return a + b;
    case NINETOOTHED_OP_SUB:
        return a - b;
    case NINETOOTHED_OP_MUL:
        return a * b;
    case NINETOOTHED_OP_DIV:
        return a / b;
    case NINETOOTHED_OP_FLOOR_DIV:
        return divide_with_remainder(a, b).first;
    case NINETOOTHED_OP_MOD:
        return divide_with_remainder(a, b).second;
    case NINETOOTHED_OP_MAX:
        return std::isnan(a) || a > b ? a : b;
    default:
        return std::isnan(a) || a < b ? a : b;
    }
}

bool is_within_two_ulp(int work, int c_dtype, Number c, Number exact) {
    if (!std::isfinite(exact) || exact == 0) {
        return same(c, exact);
    }
    const auto bound = [&](int units) {
        return convert(convert(exact + units * spacing(exact, work), work), c_dtype);
    };
    return bound(-2) <= c && c <= bound(2);
}

} // namespace

int work_type(int op, int c, int a, int b) {
    if (std::max({c, a, b}) > NINETOOTHED_BOOL) {
        return refused_types;
    }
    int work = promote(a, b);
    if (compares(op)) {
        return is_float(a) || is_float(b) ? work : NINETOOTHED_INT64;
    }
    if ((is_float(work) && op >= NINETOOTHED_OP_AND) ||
        (work == NINETOOTHED_BOOL && op == NINETOOTHED_OP_SUB)) {
        return refused_types;
    }
    if (!is_float(work) && is_among(op, {NINETOOTHED_OP_DIV, NINETOOTHED_OP_ATAN2})) {
        work = promote(c, NINETOOTHED_FLOAT32);
    }
    if (work == NINETOOTHED_BOOL &&
        is_among(op, {NINETOOTHED_OP_FLOOR_DIV, NINETOOTHED_OP_MOD, NINETOOTHED_OP_POW,
                      NINETOOTHED_OP_SHL, NINETOOTHED_OP_SHR})) {
        work = NINETOOTHED_INT8;
    }
    const auto kind = [](int dtype) { return is_float(dtype) ? 2 : dtype != NINETOOTHED_BOOL; };
    return kind(work) <= kind(c) ? work : refused_types;
}

bool is_right(int op, int work, int c_dtype, Number c, Number a, Number b) {
    // Integers are compared as they are, whatever their signs.
    if (!compares(op) || is_float(work)) {
        a = convert(a, work);
        b = convert(b, work);
    }
    Number result;
    if (compares(op)) {
        result = compare(op, a, b);
    } else if (!is_float(work)) {
        const Wide bits = on_integers(op, Wide(a), Wide(b), 8 * element_size(work));
        result = convert(static_cast<uint64_t>(bits), work);
    } else if (op == NINETOOTHED_OP_POW || op == NINETOOTHED_OP_ATAN2) {
        const Number exact = op == NINETOOTHED_OP_POW ? std::pow(a, b) : std::atan2(a, b);
        return is_within_two_ulp(work, c_dtype, c, exact);
    } else {
        result = work == NINETOOTHED_FLOAT32 ? Number(on_floats<float>(op, a, b))
                                             : Number(on_floats<double>(op, a, b));
    }
    return same(c, convert(result, c_dtype));
}

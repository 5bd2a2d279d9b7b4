// The operators on integers and bools. They wrap, and none can trap.
#include "binary/cpu/make_kernel.hpp"

namespace ninetoothed::binary {
namespace {

// An unsigned type that C++ does not promote to `int`, where a product could overflow.
template <typename T>
using Wrapping = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
constexpr Signless<T> bit_count = 8 * sizeof(T);

NINETOOTHED_FUNCTOR(Add, a + b);
NINETOOTHED_FUNCTOR(Subtract, a - b);
NINETOOTHED_FUNCTOR(Multiply, Wrapping<T>{a} * b);
NINETOOTHED_FUNCTOR(Maximum, a > b ? a : b);
NINETOOTHED_FUNCTOR(Minimum, a < b ? a : b);
NINETOOTHED_FUNCTOR(And, (a & b));
NINETOOTHED_FUNCTOR(Or, a | b);
NINETOOTHED_FUNCTOR(Xor, a ^ b);

// A count that is negative or too great shifts every bit out.
template <bool Left>
struct Shift {
    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        const bool all_out = static_cast<Signless<T>>(b) >= bit_count<T>;
        const T count = all_out ? T{bit_count<T> - 1} : b;
        if constexpr (sizeof(T) >= 4) {
            a = Left ? a << count : a >> count;
        } else {
            // Few vector units shift narrow lanes each by its own count, so go bit by bit.
            a = by_bit<4>(by_bit<2>(by_bit<1>(a, count), count), count);
            a = sizeof(T) == 2 ? by_bit<8>(a, count) : a;
        }
        return std::is_unsigned_v<T> && all_out ? 0 : a;
    }

    template <int Bit, typename T>
    NINETOOTHED_INLINE static T by_bit(T a, T count) {
        const T shifted = Left ? a << Bit : a >> Bit;
        const T mask = static_cast<T>(count & Bit) != 0 ? ~T{0} : 0;
        return a ^ ((a ^ shifted) & mask);
    }
};

// No vector unit divides integers. But a float with more digits than the operands cannot round a
// quotient across an integer, so it truncates to the right one.
template <bool FitsDouble, typename T>
NINETOOTHED_INLINE T truncated_quotient(T a, T b) {
    if constexpr (sizeof(T) <= 2) {
        return static_cast<int32_t>(static_cast<float>(a) / static_cast<float>(b));
    } else if constexpr (FitsDouble) {
        return static_cast<T>(static_cast<double>(a) / static_cast<double>(b));
    } else {
        return a / b;
    }
}

template <bool Remainder, bool FitsDouble = true>
struct FloorDivision {
    template <typename T>
    NINETOOTHED_INLINE T operator()(T a, T b) const {
        using Bits = Wrapping<T>;
        // Dividing by 0 traps, as may dividing by -1. Both go through 1, which leaves no remainder.
        const bool negates = std::is_signed_v<T> && b == static_cast<T>(-1);
        const T divisor = b + (b == 0 ? 1 : 0) + (negates ? 2 : 0);
        Bits quotient = truncated_quotient<FitsDouble>(a, divisor);
        const T left = static_cast<Bits>(a) - quotient * static_cast<Bits>(divisor);
        Bits below_zero = 0;
        if constexpr (std::is_signed_v<T>) {
            below_zero = ((left != 0) & ((left ^ divisor) < 0)) ? ~Bits{0} : 0;
        }
        if constexpr (Remainder) {
            return static_cast<Bits>(left) + (static_cast<Bits>(divisor) & below_zero);
        } else {
            quotient += below_zero;
            return b == 0 ? 0 : negates ? 0 - quotient : quotient;
        }
    }
};

// Most 64-bit integers would fit in a double. AVX-512 can convert a whole block of such.
template <typename T>
struct DivisionBlocks : SameTypeBlock<T> {
    template <typename Isa, bool Remainder>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b,
                                       FloorDivision<Remainder> divide) {
        if (sizeof(T) < 8 || (Isa::vector_bytes == 64 && fit_doubles(a, b))) {
            SameTypeBlock<T>::template run<Isa>(c, a, b, divide);
        } else {
            SameTypeBlock<T>::template run<Isa>(c, a, b, FloorDivision<Remainder, false>{});
        }
    }

    NINETOOTHED_INLINE static bool fit_doubles(const char *a, const char *b) {
        constexpr uint64_t offset = std::is_signed_v<T> ? uint64_t{1} << 51 : 0;
        uint64_t all = 0;
        NINETOOTHED_VECTORIZE
        for (int index = 0; index < DivisionBlocks::length; ++index) {
            all |= (detail::load<uint64_t>(a + 8 * index) + offset) |
                   (detail::load<uint64_t>(b + 8 * index) + offset);
        }
        return all >> 52 == 0;
    }
};

// By repeated squaring, on a whole block at once, until its greatest exponent is used up.
template <typename T>
struct PowerBlocks : SameTypeBlock<T> {
    using Bits = Signless<T>;

    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, Multiply multiply) {
        constexpr int length = PowerBlocks::length;
        Bits powers[length], bases[length], exponents[length], left = 0;
        NINETOOTHED_VECTORIZE
        for (int index = 0; index < length; ++index) {
            const T base = detail::load<T>(a + index * sizeof(T));
            const T exponent = detail::load<T>(b + index * sizeof(T));
            // Of the negative powers, only those of 1 and -1 do not truncate to 0.
            const bool negative = std::is_signed_v<T> && (exponent >> (bit_count<T> - 1)) != 0;
            powers[index] = (negative & (base != 1) & (base != static_cast<T>(-1))) ? 0 : 1;
            bases[index] = base;
            left |= exponents[index] = negative ? exponent & 1 : exponent;
        }
        for (; left != 0; left >>= 1) {
            NINETOOTHED_VECTORIZE
            for (int index = 0; index < length; ++index) {
                const Bits base = bases[index];
                powers[index] = multiply(powers[index], exponents[index] & 1 ? base : Bits{1});
                bases[index] = multiply(base, base);
                exponents[index] >>= 1;
            }
        }
        std::memcpy(c, powers, sizeof powers);
    }
};

template <typename T>
Kernel integer_kernel(NineToothedBinaryOp op, cpu::Level level) noexcept {
    using Bits = Signless<T>;
    switch (op) {
    case NINETOOTHED_OP_ADD:
        return make_kernel<Add, Bits>(level);
    case NINETOOTHED_OP_SUB:
        return make_kernel<Subtract, Bits>(level);
    case NINETOOTHED_OP_MUL:
        return make_kernel<Multiply, Bits>(level);
    case NINETOOTHED_OP_FLOOR_DIV:
        return make_block_kernel<DivisionBlocks<T>, FloorDivision<false>>(level, 4);
    case NINETOOTHED_OP_MOD:
        return make_block_kernel<DivisionBlocks<T>, FloorDivision<true>>(level, 4);
    case NINETOOTHED_OP_POW:
        return make_block_kernel<PowerBlocks<T>, Multiply>(level, 4);
    case NINETOOTHED_OP_MAX:
        return make_kernel<Maximum, T>(level);
    case NINETOOTHED_OP_MIN:
        return make_kernel<Minimum, T>(level);
    case NINETOOTHED_OP_AND:
        return make_kernel<And, Bits>(level);
    case NINETOOTHED_OP_OR:
        return make_kernel<Or, Bits>(level);
    case NINETOOTHED_OP_XOR:
        return make_kernel<Xor, Bits>(level);
    case NINETOOTHED_OP_SHL:
        return make_kernel<Shift<true>, Bits>(level);
    case NINETOOTHED_OP_SHR:
        return make_kernel<Shift<false>, T>(level);
    default:
        return {};
    }
}

Kernel bool_kernel(NineToothedBinaryOp op, cpu::Level level) noexcept {
    switch (op) {
    case NINETOOTHED_OP_ADD:
    case NINETOOTHED_OP_MAX:
    case NINETOOTHED_OP_OR:
        return make_kernel<Or, bool>(level);
    case NINETOOTHED_OP_MUL:
    case NINETOOTHED_OP_MIN:
    case NINETOOTHED_OP_AND:
        return make_kernel<And, bool>(level);
    case NINETOOTHED_OP_XOR:
        return make_kernel<Xor, bool>(level);
    default:
        return {};
    }
}

} // namespace

Kernel find_integer_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept {
    return visit_data_type(dtype, [&](auto zero) {
        if constexpr (is_integer<decltype(zero)>) {
            return integer_kernel<decltype(zero)>(op, level);
        } else {
            return bool_kernel(op, level);
        }
    });
}

} // namespace ninetoothed::binary

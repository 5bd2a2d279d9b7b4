#include "binary/cpu/float_math.hpp"
#include "binary/cpu/make_kernel.hpp"

namespace ninetoothed::binary {
namespace {

NINETOOTHED_FUNCTOR(Add, a + b);
NINETOOTHED_FUNCTOR(Subtract, a - b);
NINETOOTHED_FUNCTOR(Multiply, (a * b));
NINETOOTHED_FUNCTOR(Divide, a / b);

// A NaN on either side wins. Of two zeros, `b` does.
NINETOOTHED_FUNCTOR(Maximum, ((a > b) | (a != a)) ? a : b);
NINETOOTHED_FUNCTOR(Minimum, ((a < b) | (a != a)) ? a : b);

// Takes a function's quick form, then its exact one for each element where that gave NaN. Which
// form an element gets depends on that element alone.
template <typename T>
struct MendedBlocks : SameTypeBlock<T> {
    template <typename Isa, typename Function>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, Function function) {
        constexpr int length = MendedBlocks::length;
        constexpr bool quick = Isa::has_fma;
        T results[length];
        // As wide as an element. With a narrower count, the compiler would use narrower vectors.
        std::conditional_t<sizeof(T) == 8, int64_t, int32_t> unsure_count = length;
        if constexpr (quick) {
            unsure_count = 0;
            NINETOOTHED_VECTORIZE
            for (int index = 0; index < length; ++index) {
                results[index] = function(element(a, index), element(b, index));
                unsure_count += results[index] != results[index];
            }
        }
        if (unsure_count != 0) {
            mend<Function, quick>(results, a, b);
        }
        NINETOOTHED_VECTORIZE
        for (int index = 0; index < length; ++index) {
            detail::store(c + index * sizeof(T), results[index]);
        }
    }

    template <typename Function, bool OnlyUnsure>
    [[gnu::noinline]] static void mend(T *results, const char *a, const char *b) {
        for (int index = 0; index < MendedBlocks::length; ++index) {
            if (!OnlyUnsure || results[index] != results[index]) {
                results[index] = Function::exact(element(a, index), element(b, index));
            }
        }
    }

    NINETOOTHED_INLINE static T element(const char *data, int index) {
        return detail::load<T>(data + index * sizeof(T));
    }
};

// Takes the two bfloat16 of a word apart with a shift and a mask, so that no lane has to move.
struct BFloat16Pairs : SameTypeBlock<bfloat16> {
    template <typename Isa, typename Function>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, Function function) {
        constexpr uint32_t upper = 0xffff0000;
        NINETOOTHED_VECTORIZE
        for (int offset = 0; offset < detail::block_bytes; offset += sizeof(uint32_t)) {
            const auto x = detail::load<uint32_t>(a + offset),
                       y = detail::load<uint32_t>(b + offset);
            const uint32_t low = rounded(function, x << 16, y << 16);
            const uint32_t high = rounded(function, x & upper, y & upper);
            detail::store(c + offset, low >> 16 | (high & upper));
        }
    }

    // A NaN here is an operand's or the processor's own. Its low half is 0, so nothing carries.
    template <typename Function>
    NINETOOTHED_INLINE static uint32_t rounded(Function function, uint32_t a, uint32_t b) {
        using detail::bit_cast;
        const auto bits = bit_cast<uint32_t>(function(bit_cast<float>(a), bit_cast<float>(b)));
        constexpr bool is_exact =
            std::is_same_v<Function, Maximum> || std::is_same_v<Function, Minimum>;
        return is_exact ? bits : bits + 0x7fff + (bits >> 16 & 1);
    }
};

template <typename Function, typename T>
Kernel cheap_kernel(cpu::Level level) noexcept {
    if constexpr (std::is_same_v<T, bfloat16>) {
        return make_block_kernel<BFloat16Pairs, Function>(level);
    } else {
        return make_kernel<Function, T>(level);
    }
}

template <typename T>
Kernel costly_kernel(NineToothedBinaryOp op, cpu::Level level) noexcept {
    using Blocks = MendedBlocks<T>;
    switch (op) {
    case NINETOOTHED_OP_FLOOR_DIV:
        return make_block_kernel<Blocks, FloorDivision<false>>(level, 4);
    case NINETOOTHED_OP_MOD:
        return make_block_kernel<Blocks, FloorDivision<true>>(level, 4);
    case NINETOOTHED_OP_POW:
        return make_block_kernel<Blocks, Power>(level, 16);
    case NINETOOTHED_OP_ATAN2:
        return make_block_kernel<Blocks, ArcTangent>(level, 16);
    default:
        return {};
    }
}

template <typename T>
Kernel float_kernel(NineToothedBinaryOp op, cpu::Level level) noexcept {
    switch (op) {
    case NINETOOTHED_OP_ADD:
        return cheap_kernel<Add, T>(level);
    case NINETOOTHED_OP_SUB:
        return cheap_kernel<Subtract, T>(level);
    case NINETOOTHED_OP_MUL:
        return cheap_kernel<Multiply, T>(level);
    case NINETOOTHED_OP_DIV:
        return cheap_kernel<Divide, T>(level);
    case NINETOOTHED_OP_MAX:
        return cheap_kernel<Maximum, T>(level);
    case NINETOOTHED_OP_MIN:
        return cheap_kernel<Minimum, T>(level);
    default:
        if constexpr (detail::is_half<T>) {
            return {};
        } else {
            return costly_kernel<T>(op, level);
        }
    }
}

} // namespace

Kernel find_float_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept {
    return visit_data_type(dtype, [&](auto zero) {
        if constexpr (std::is_integral_v<decltype(zero)>) {
            return Kernel{};
        } else {
            return float_kernel<decltype(zero)>(op, level);
        }
    });
}

} // namespace ninetoothed::binary

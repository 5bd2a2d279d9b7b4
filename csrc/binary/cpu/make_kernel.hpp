// From a function on two elements to a Kernel.
#pragma once

#include "binary/cpu/kernel.hpp"

#include <ninetoothed/detail/binary_loop.hpp>

namespace ninetoothed::binary {

template <typename T>
using SameTypeBlock = detail::Block<detail::Operand<T>, detail::Operand<T>, detail::Operand<T>>;

// Runs blocks four at a time, and stores none until all four are loaded. A load waits for an
// earlier store to the same place in another page, which is where arrays of one size often lie.
template <typename Isa, typename Blocks, typename Function>
NINETOOTHED_INLINE void run_groups(char *&c, const char *&a, const char *&b, int64_t &count,
                                   const detail::LoopOptions &options) {
    constexpr int blocks = 4, bytes = detail::block_bytes;
    typedef char Vector __attribute__((vector_size(Isa::vector_bytes), aligned(1), may_alias));
    const int64_t a_step = options.a.step * bytes, b_step = options.b.step * bytes;
    for (; count >= blocks * Blocks::length; count -= blocks * Blocks::length) {
        alignas(bytes) char results[blocks * bytes];
        detail::prefetch<blocks * bytes>(c, 2 * blocks * bytes);
#pragma GCC unroll 4
        for (int block = 0; block < blocks; ++block, a += a_step, b += b_step) {
            Blocks::template run<Isa>(results + block * bytes, a, b, Function{});
        }
#pragma GCC unroll 8
        for (int offset = 0; offset < blocks * bytes; offset += sizeof(Vector)) {
            // GCC would cut a memcpy of 32 bytes in two.
            *reinterpret_cast<Vector *>(c + offset) = *reinterpret_cast<Vector *>(results + offset);
        }
        c += blocks * bytes;
    }
}

// A `Light` loop does so little to an element that the cache sets its speed.
template <typename Blocks, typename Function, bool Light>
struct WholeBlocks {
    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, int64_t count,
                                       const detail::LoopOptions &given) {
        const detail::LoopOptions options = given;
        const Rows rows =
            given.context ? *static_cast<const Rows *>(given.context) : Rows{1, 0, 0, 0};
        for (int64_t row = 0; row < rows.count; ++row) {
            char *c_row = c + row * rows.c_pitch;
            const char *a_row = a + row * rows.a_pitch, *b_row = b + row * rows.b_pitch;
            int64_t left = count;
            if constexpr (Light && Isa::vector_bytes > 16) {
                if ((options.a.lookahead | options.b.lookahead | options.streams) == 0) {
                    run_groups<Isa, Blocks, Function>(c_row, a_row, b_row, left, options);
                }
            }
            while (left > 0) {
                if (left < Blocks::length) {
                    const int64_t back = Blocks::length - left;
                    c_row -= back * Blocks::c_size;
                    a_row -= back * Blocks::a_size * options.a.step;
                    b_row -= back * Blocks::b_size * options.b.step;
                    left = Blocks::length;
                }
                detail::run_blocks<Isa, Blocks>(c_row, a_row, b_row, left, options, Function{});
                left &= Blocks::length - 1;
            }
        }
    }
};

template <typename Blocks, typename Function, bool Light = false>
Kernel make_block_kernel(cpu::Level level, int8_t cost = 1) noexcept {
    using Loops = detail::Levels<WholeBlocks<Blocks, Function, Light>>;
    return {Loops::at(static_cast<int>(level)),
            Blocks::length,
            Blocks::c_size,
            Blocks::a_size,
            Blocks::b_size,
            cost};
}

// `Function` takes two of `Input`, widened if they have 16 bits, and gives an `Output`.
template <typename Function, typename Input, typename Output = Input>
Kernel make_kernel(cpu::Level level) noexcept {
    using detail::Widened;
    using Blocks = detail::Block<Widened<Output>, Widened<Input>, Widened<Input>>;
    constexpr bool light = sizeof(Input) == sizeof(Output) && !detail::is_half<Input>;
    return make_block_kernel<Blocks, Function, light>(level);
}

// Gives `visitor(T{})`, for the C++ type T of a dtype.
template <typename Visitor>
Kernel visit_data_type(int dtype, Visitor visitor) noexcept {
    switch (dtype) {
    case NINETOOTHED_INT8:
        return visitor(int8_t{});
    case NINETOOTHED_INT16:
        return visitor(int16_t{});
    case NINETOOTHED_INT32:
        return visitor(int32_t{});
    case NINETOOTHED_INT64:
        return visitor(int64_t{});
    case NINETOOTHED_UINT8:
        return visitor(uint8_t{});
    case NINETOOTHED_UINT16:
        return visitor(uint16_t{});
    case NINETOOTHED_UINT32:
        return visitor(uint32_t{});
    case NINETOOTHED_UINT64:
        return visitor(uint64_t{});
    case NINETOOTHED_FLOAT16:
        return visitor(float16{});
    case NINETOOTHED_BFLOAT16:
        return visitor(bfloat16{});
    case NINETOOTHED_FLOAT32:
        return visitor(float{});
    case NINETOOTHED_FLOAT64:
        return visitor(double{});
    default:
        return visitor(bool{});
    }
}

template <typename T>
constexpr bool is_integer = std::is_integral_v<T> && !std::is_same_v<T, bool>;

// Where the sign makes no difference to the bits, signed integers share the unsigned loop.
template <typename T>
using Signless =
    typename std::conditional_t<is_integer<T>, std::make_unsigned<T>, std::remove_cv<T>>::type;

} // namespace ninetoothed::binary

// Defines a functor on two values of one type `T`, named `a` and `b`.
#define NINETOOTHED_FUNCTOR(Name, expression)                                                      \
    struct Name {                                                                                  \
        template <typename T>                                                                      \
        NINETOOTHED_INLINE auto operator()(T a, T b) const {                                       \
            return expression;                                                                     \
        }                                                                                          \
    }

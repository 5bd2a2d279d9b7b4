// From a function on two elements to a Kernel.
#pragma once

#include "binary/cpu/kernel.hpp"

#include <ninetoothed/detail/binary_loop.hpp>

#include <algorithm>

namespace ninetoothed::binary {

template <typename T>
using SameTypeBlock = detail::Block<detail::Operand<T>, detail::Operand<T>, detail::Operand<T>>;

// Runs some blocks, and stores none until all are loaded. A load waits for an earlier store to the
// same place in another page, which is where arrays of one size often lie.
template <typename Isa, typename Blocks, typename Function, int Count>
NINETOOTHED_INLINE void run_group(char *c, const char *a, const char *b, int64_t a_step,
                                  int64_t b_step) {
    constexpr int bytes = detail::block_bytes;
    typedef char Vector __attribute__((vector_size(Isa::vector_bytes), aligned(1), may_alias));
    alignas(bytes) char results[Count * bytes];
#pragma GCC unroll 4
    for (int block = 0; block < Count; ++block) {
        Blocks::template run<Isa>(results + block * bytes, a + block * bytes * a_step,
                                  b + block * bytes * b_step, Function{});
    }
#pragma GCC unroll 8
    for (int offset = 0; offset < Count * bytes; offset += sizeof(Vector)) {
        // GCC would cut a memcpy of 32 bytes in two.
        *reinterpret_cast<Vector *>(c + offset) = *reinterpret_cast<Vector *>(results + offset);
    }
}

// For arrays in the cache, whose elements have one size. There the loop's own tests would show.
template <typename Isa, typename Blocks, typename Function>
NINETOOTHED_INLINE void run_near_rows(char *c, const char *a, const char *b, int64_t count,
                                      const Rows &rows, int64_t a_step, int64_t b_step) {
    static_assert(Blocks::a_size == Blocks::c_size && Blocks::b_size == Blocks::c_size);
    constexpr int bytes = detail::block_bytes, group = 4;
    const int64_t end = count * Blocks::c_size;
    for (int64_t row = 0; row < rows.count; ++row) {
        int64_t at = 0;
        for (; at + group * bytes <= end; at += group * bytes) {
            detail::prefetch<group * bytes>(c + at, 2 * group * bytes);
            run_group<Isa, Blocks, Function, group>(c + at, a + at * a_step, b + at * b_step,
                                                    a_step, b_step);
        }
        for (; at < end; at += bytes) {
            at = std::min(at, end - bytes);
            run_group<Isa, Blocks, Function, 1>(c + at, a + at * a_step, b + at * b_step, 0, 0);
        }
        c += rows.c_pitch, a += rows.a_pitch, b += rows.b_pitch;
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
        if constexpr (Light && Isa::vector_bytes > 16) {
            if ((options.a.lookahead | options.b.lookahead | options.streams) == 0) {
                return run_near_rows<Isa, Blocks, Function>(c, a, b, count, rows, options.a.step,
                                                            options.b.step);
            }
        }
        for (int64_t row = 0; row < rows.count; ++row) {
            char *c_row = c + row * rows.c_pitch;
            const char *a_row = a + row * rows.a_pitch, *b_row = b + row * rows.b_pitch;
            for (int64_t left = count; left > 0; left &= Blocks::length - 1) {
                if (left < Blocks::length) {
                    const int64_t back = Blocks::length - left;
                    c_row -= back * Blocks::c_size;
                    a_row -= back * Blocks::a_size * options.a.step;
                    b_row -= back * Blocks::b_size * options.b.step;
                    left = Blocks::length;
                }
                detail::run_blocks<Isa, Blocks>(c_row, a_row, b_row, left, options, Function{});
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

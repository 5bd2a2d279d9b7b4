// From a function on two elements to a Kernel.
#pragma once

#include "binary/cpu/kernel.hpp"

#include <ninetoothed/detail/binary_loop.hpp>

namespace ninetoothed::binary {

template <typename T>
using SameTypeBlock = detail::Block<detail::Operand<T>, detail::Operand<T>, detail::Operand<T>>;

template <typename Blocks, typename Function>
struct WholeBlocks {
    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, int64_t count,
                                       const detail::LoopOptions &options) {
        detail::run_blocks<Isa, Blocks>(c, a, b, count, options, Function{});
    }
};

template <typename Blocks, typename Function>
Kernel make_block_kernel(cpu::Level level, int8_t cost = 1) noexcept {
    using Loops = detail::Levels<WholeBlocks<Blocks, Function>>;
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
    return make_block_kernel<Blocks, Function>(level);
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

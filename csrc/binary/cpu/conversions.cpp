#include "binary/cpu/make_kernel.hpp"

namespace ninetoothed::binary {
namespace {

NINETOOTHED_FUNCTOR(First, (static_cast<void>(b), a));

// Compilers vectorise a byte's conversions, but not all of a bool's.
NINETOOTHED_FUNCTOR(FirstAsTruth, (static_cast<void>(b), (a + 255) >> 8));

template <typename To, typename From, typename Function = First>
Kernel conversion(cpu::Level level) noexcept {
    using detail::Operand, detail::Widened;
    // Going through a float would round twice, unless the float is exact.
    constexpr bool through_float = std::is_same_v<From, float> || sizeof(From) <= 2;
    using Output = std::conditional_t<through_float, Widened<To>, Operand<To>>;
    return make_block_kernel<detail::Block<Output, Widened<From>, Widened<From>>, Function>(level);
}

// Builds only what promotion and the outputs can ask for, and shares what has the same bits.
template <typename To, typename From>
Kernel select_conversion([[maybe_unused]] cpu::Level level) noexcept {
    if constexpr (std::is_same_v<Signless<To>, Signless<From>> || std::is_same_v<To, bool> ||
                  (is_integer<To> && !std::is_integral_v<From>) ||
                  (detail::is_half<To> && detail::is_half<From>)) {
        return {};
    } else if constexpr (std::is_same_v<From, bool>) {
        return conversion<Signless<To>, uint8_t, FirstAsTruth>(level);
    } else if constexpr (is_integer<To> && sizeof(To) < sizeof(From)) {
        return conversion<Signless<To>, Signless<From>>(level);
    } else {
        return conversion<Signless<To>, From>(level);
    }
}

} // namespace

Kernel find_conversion(int to, int from, cpu::Level level) noexcept {
    if (to == from) {
        return {};
    }
    return visit_data_type(to, [&](auto to_zero) {
        return visit_data_type(from, [&](auto from_zero) {
            return select_conversion<decltype(to_zero), decltype(from_zero)>(level);
        });
    });
}

} // namespace ninetoothed::binary

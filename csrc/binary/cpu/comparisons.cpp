#include "binary/cpu/make_kernel.hpp"

namespace ninetoothed::binary {
namespace {

NINETOOTHED_FUNCTOR(Equal, a == b);
NINETOOTHED_FUNCTOR(NotEqual, a != b);
NINETOOTHED_FUNCTOR(Less, a < b);
NINETOOTHED_FUNCTOR(LessOrEqual, a <= b);

// On the bits of an int64 and a uint64. If the int64's top bit is set, it is the lesser.
NINETOOTHED_FUNCTOR(MixedEqual, bool((a == b) & (a >> 63 == 0)));
NINETOOTHED_FUNCTOR(MixedNotEqual, bool((a != b) | (a >> 63 != 0)));
NINETOOTHED_FUNCTOR(SignedLess, bool((a < b) | (a >> 63 != 0)));
NINETOOTHED_FUNCTOR(SignedLessOrEqual, bool((a <= b) | (a >> 63 != 0)));
NINETOOTHED_FUNCTOR(UnsignedLess, bool((a < b) & (b >> 63 == 0)));
NINETOOTHED_FUNCTOR(UnsignedLessOrEqual, bool((a <= b) & (b >> 63 == 0)));

} // namespace

Kernel find_mixed_sign_kernel(NineToothedBinaryOp op, bool a_is_signed, cpu::Level level) noexcept {
    switch (op) {
    case NINETOOTHED_OP_EQ:
        return make_kernel<MixedEqual, uint64_t, bool>(level);
    case NINETOOTHED_OP_NE:
        return make_kernel<MixedNotEqual, uint64_t, bool>(level);
    case NINETOOTHED_OP_LT:
        return a_is_signed ? make_kernel<SignedLess, uint64_t, bool>(level)
                           : make_kernel<UnsignedLess, uint64_t, bool>(level);
    default:
        return a_is_signed ? make_kernel<SignedLessOrEqual, uint64_t, bool>(level)
                           : make_kernel<UnsignedLessOrEqual, uint64_t, bool>(level);
    }
}

Kernel find_comparison_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept {
    return visit_data_type(dtype, [&](auto zero) {
        using T = decltype(zero);
        switch (op) {
        case NINETOOTHED_OP_EQ:
            return make_kernel<Equal, Signless<T>, bool>(level);
        case NINETOOTHED_OP_NE:
            return make_kernel<NotEqual, Signless<T>, bool>(level);
        case NINETOOTHED_OP_LT:
            return make_kernel<Less, T, bool>(level);
        case NINETOOTHED_OP_LE:
            return make_kernel<LessOrEqual, T, bool>(level);
        default:
            return Kernel{};
        }
    });
}

} // namespace ninetoothed::binary

#include "binary/cpu/make_kernel.hpp"

namespace ninetoothed::binary {
namespace {

NINETOOTHED_FUNCTOR(Equal, a == b);
NINETOOTHED_FUNCTOR(NotEqual, a != b);
NINETOOTHED_FUNCTOR(Less, a < b);
NINETOOTHED_FUNCTOR(LessOrEqual, a <= b);

} // namespace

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

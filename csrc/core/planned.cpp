// Planning a call of an element-wise kernel that has an arrangement of its own.
#include "core/call.hpp"

#include <algorithm>

namespace ninetoothed::core {

// A walk groups the elements in another way than the arrangement does. That changes no result if
// the arrays have one shape, and each element of an output depends on its own position alone.
const char *Call::try_to_plan() noexcept {
    const std::vector<Parameter> &parameters = specialization_.parameters;
    const size_t room = parameters.size();
    Walk walk;
    walk.operands = static_cast<Walk::Operand *>(__builtin_alloca(room * sizeof(Walk::Operand)));
    walk.strides = static_cast<Strides *>(__builtin_alloca(room * sizeof(Strides)));

    const int output_count = list_operands(walk);
    if (output_count == 0) {
        return "there is an output";
    }
    for (int index = 0; index < walk.operand_count; ++index) {
        const int slot = walk.operands[index].slot;
        const int rank = static_cast<int>(parameters[slot].shape.size());
        const int64_t *const shape = input(slot) + 1, *const strides = shape + rank;
        if (index == 0) {
            walk.ndim = rank;
            std::copy_n(shape, rank, walk.shape);
        }
        if (!std::equal(shape, shape + rank, walk.shape, walk.shape + walk.ndim) ||
            std::count(shape, shape + rank, 0) > 0) {
            return "the arrays have one shape, with elements";
        }
        if (index < output_count && may_overlap_itself(rank, shape, strides)) {
            return "no output overlaps itself";
        }
        std::copy_n(strides, rank, walk.strides[index]);
    }

    // No axis is flipped, so each array keeps its address for the variants that come after.
    sort_axes(walk.ndim, walk.shape, walk.strides, walk.operand_count);
    walk.ndim = merge_axes(walk.ndim, walk.shape, walk.strides, walk.operand_count);
    for (int output = 0; output < output_count; ++output) {
        for (int other = output + 1; other < walk.operand_count; ++other) {
            const Overlap overlap = walk.overlap_of(output, other);
            if (overlap == Overlap::partial || (overlap != Overlap::none && other < output_count)) {
                return "an output overlaps no array, but for an input that is the very same";
            }
        }
    }
    walk.pair_fastest_axes();
    if (walk.axis_to_cut() >= 0) {
        return "each array spans fewer than 2^30 elements";
    }
    bind_walk(walk);
    return nullptr;
}

} // namespace ninetoothed::core

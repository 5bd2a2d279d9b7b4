// A plan, as the element-wise kernels of the generator take it.
#pragma once

#include "core/plan.hpp"

namespace ninetoothed::core {

// A simplified plan that has elements, for any number of operands. Operand 0 is an output.
struct Walk {
    struct Operand {
        // Which of the operator's parameters it is.
        int slot;
        int element_size;
        // Where its walk starts.
        const char *data;
    };

    int operand_count;
    Operand *operands;
    Strides *strides;
    int ndim;
    int64_t shape[max_ndim];
    // Whether it only copies operand 1 to operand 0, with one of the operator's kernels for that.
    bool copies = false;

    Overlap overlap_of(int first, int second) const noexcept {
        const auto place = [this](int index) -> Placement {
            return {operands[index].data, operands[index].element_size, strides[index]};
        };
        return find_overlap(ndim, shape, place(first), place(second));
    }

    // If an input is transposed, moves its fastest axis next to the output's, where tiles span
    // both.
    void pair_fastest_axes() noexcept;

    // The axis to cut in two, or -1 if one launch can take the walk.
    int axis_to_cut() const noexcept;
};

// Where a specialization with a walk keeps things, counted from `Program::inputs` for an array
// and from `Program::walk` for the rest. Positions count from the fastest axis.
struct ArrayRegisters {
    // The address, the sizes and the strides come first, as for any array.
    static constexpr int rank = 1 + 2 * max_ndim, walk_strides = rank + 1;
    static constexpr int count = walk_strides + max_ndim;
};

struct WalkRegisters {
    static constexpr int rank = 0, element_count = 1, copied_bytes = 2, sizes = 3;
    static constexpr int multipliers = sizes + max_ndim, shifts = multipliers + max_ndim;
    static constexpr int count = shifts + max_ndim;
};

} // namespace ninetoothed::core

// Planning a call of a BROADCAST operator, once its arrays are checked and bound.
#include "core/call.hpp"
#include "core/error.hpp"
#include "core/input_copy.hpp"

#include <algorithm>

namespace ninetoothed::core {

NineToothedResult Call::broadcast(int device_type) {
    const std::vector<Parameter> &parameters = specialization_.parameters;
    const size_t room = parameters.size();
    Walk walk;
    walk.operands = static_cast<Walk::Operand *>(__builtin_alloca(room * sizeof(Walk::Operand)));
    walk.strides = static_cast<Strides *>(__builtin_alloca(room * sizeof(Strides)));
    auto *offsets = static_cast<int64_t *>(__builtin_alloca(room * sizeof(int64_t)));

    const int output_count = list_operands(walk);
    NineToothedArray output{};
    const char *output_name = nullptr;
    for (int index = 0; index < walk.operand_count; ++index) {
        const int slot = walk.operands[index].slot;
        const int64_t *own = input(slot);
        const int rank = static_cast<int>(own[ArrayRegisters::rank]);
        const NineToothedArray array = {
            nullptr, device_type, parameters[slot].dtype, rank, own + 1, own + 1 + rank, 0};
        ArrayLayout layout;
        NINETOOTHED_TRY(check_layout(name_of(slot), &array, layout));
        if (index == 0) {
            output = array;
            output_name = name_of(slot);
        }
        if (index < output_count) {
            if (!std::equal(array.shape, array.shape + rank, output.shape,
                            output.shape + output.ndim)) {
                return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                            "the outputs must have one shape, but `%s` has %s and `%s` has %s",
                            output_name, format_sizes(output.shape, output.ndim).text,
                            name_of(slot), format_sizes(array.shape, rank).text);
            }
            NINETOOTHED_TRY(check_output(name_of(slot), array, layout));
        }
        NINETOOTHED_TRY(broadcast_strides(name_of(slot), array, layout, output_name, output,
                                          walk.strides[index]));
    }
    if (std::count(output.shape, output.shape + output.ndim, 0) > 0) {
        return NINETOOTHED_SUCCESS;
    }

    std::copy_n(output.shape, output.ndim, walk.shape);
    flip_axes(output.ndim, walk.shape, walk.strides, offsets, walk.operand_count);
    sort_axes(output.ndim, walk.shape, walk.strides, walk.operand_count);
    walk.ndim = merge_axes(output.ndim, walk.shape, walk.strides, walk.operand_count);
    for (int index = 0; index < walk.operand_count; ++index) {
        walk.operands[index].data += offsets[index] * walk.operands[index].element_size;
    }

    for (int first = 0; first < output_count; ++first) {
        for (int second = first + 1; second < output_count; ++second) {
            if (walk.overlap_of(first, second) != Overlap::none) {
                return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                            "the outputs `%s` and `%s` overlap, so an element may be written twice",
                            name_of(walk.operands[first].slot),
                            name_of(walk.operands[second].slot));
            }
        }
    }
    return run_apart(device_type, walk, output_count, output_count);
}

// Copies each input from `next` on that overlaps an output, other than element for element.
NineToothedResult Call::run_apart(int device_type, Walk &walk, int output_count, int next) {
    for (; next < walk.operand_count; ++next) {
        for (int output = 0; output < output_count; ++output) {
            if (walk.overlap_of(output, next) == Overlap::partial) {
                InputCopy copy(device_type, queue_, schedule_);
                NINETOOTHED_TRY(replace_input(device_type, walk, output_count, next, copy));
                return run_apart(device_type, walk, output_count, next + 1);
            }
        }
    }
    return run_planned(device_type, queue_.index, walk);
}

NineToothedResult Call::replace_input(int device_type, Walk &walk, int output_count, int index,
                                      InputCopy &copy) {
    Walk::Operand &original = walk.operands[index];
    const int size = original.element_size;
    NINETOOTHED_TRY(copy.allocate(walk.ndim, walk.shape, walk.strides[index], size));

    // The kernels that copy take the places of the first output and the first input.
    Walk::Operand operands[] = {{walk.operands[0].slot, size, copy.data()},
                                {walk.operands[output_count].slot, size, original.data}};
    Strides strides[2];
    Walk copying{2, operands, strides, walk.ndim, {}, true};
    std::copy_n(copy.shape, walk.ndim, copying.shape);
    std::copy_n(copy.strides, walk.ndim, strides[0]);
    std::copy_n(walk.strides[index], walk.ndim, strides[1]);
    copying.ndim = merge_axes(walk.ndim, copying.shape, strides, 2);
    std::vector<int> bases;
    if (schedule_) {
        bases = schedule_->bases;
        schedule_->bases[operands[0].slot] = schedule_->copies_base();
        schedule_->bases[operands[1].slot] = bases[original.slot];
    }
    NINETOOTHED_TRY(run_in_parts(device_type, copying));
    if (schedule_) {
        bases[original.slot] = schedule_->copies_base();
        schedule_->bases = std::move(bases);
    }

    original.data = copy.data();
    std::copy_n(copy.strides, walk.ndim, walk.strides[index]);
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core

// Launching an element-wise kernel over a walk.
#include "core/call.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <cstdlib>

namespace ninetoothed::core {
namespace {

// The most elements in one launch, and the greatest offset, so that every kernel counts in 32 bits.
constexpr int64_t part_limit = int64_t{1} << 30;
// Parts start at a multiple of this where they can, and so are aligned as the whole is.
constexpr int64_t part_alignment = 256;
// A smaller matrix gains nothing from square tiles.
constexpr int64_t fewest_columns = 32, fewest_rows = 8;

void advance(Walk &walk, int axis, int64_t steps) noexcept {
    for (int index = 0; index < walk.operand_count; ++index) {
        Walk::Operand &operand = walk.operands[index];
        operand.data += steps * walk.strides[index][axis] * operand.element_size;
    }
}

} // namespace

void Walk::pair_fastest_axes() noexcept {
    const int columns = ndim - 1;
    if (ndim <= 2 || shape[columns] < fewest_columns) {
        return;
    }
    for (int rows = columns - 1; rows >= 0; --rows) {
        const auto runs_down = [&](const Strides &own) {
            return own[rows] == 1 && std::abs(own[columns]) > 1;
        };
        if (shape[rows] >= fewest_rows &&
            std::any_of(strides, strides + operand_count, runs_down)) {
            const auto move = [&](int64_t *x) { std::rotate(x + rows, x + rows + 1, x + columns); };
            move(shape);
            std::for_each(strides, strides + operand_count, move);
            return;
        }
    }
}

int Walk::axis_to_cut() const noexcept {
    // The output's elements are distinct, so its reach bounds their count.
    for (int operand = 0; operand < operand_count; ++operand) {
        const auto reach = [&](int axis) {
            return std::abs(strides[operand][axis]) * (shape[axis] - 1);
        };
        int64_t total = 0;
        int longest = 0;
        for (int axis = 0; axis < ndim; ++axis) {
            total += reach(axis);
            longest = reach(axis) > reach(longest) ? axis : longest;
        }
        if (total >= part_limit) {
            return longest;
        }
    }
    return -1;
}

int Call::list_operands(Walk &walk) const noexcept {
    int output_count = 0;
    walk.operand_count = 0;
    for (const bool written : {true, false}) {
        for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
            const Parameter &parameter = specialization_.parameters[slot];
            if (parameter.kind == Parameter::Kind::array && parameter.touched &&
                parameter.written == written) {
                walk.operands[walk.operand_count++] = {
                    static_cast<int>(slot), data_type_size(parameter.dtype),
                    reinterpret_cast<const char *>(*input(slot))};
                output_count += written;
            }
        }
    }
    return output_count;
}

NineToothedResult Call::run_planned(int device_type, int device_index, Walk &walk) {
    queue_.index = device_index;
    walk.pair_fastest_axes();
    if (schedule_ || walk.axis_to_cut() < 0 || program_.choices[device_type].empty()) {
        return run_in_parts(device_type, walk);
    }
    // Parts may take different kernels. All are loaded first, so that a failure writes nothing.
    queue_ = {queue_.stream, queue_.index};
    const EnteredQueue entered(device_of_type(device_type), queue_);
    NINETOOTHED_TRY(entered.result);
    pass_ = Pass::loading;
    NINETOOTHED_TRY(run_in_parts(device_type, walk));
    pass_ = Pass::launching;
    return run_in_parts(device_type, walk);
}

NineToothedResult Call::run_in_parts(int device_type, Walk &walk) {
    const int axis = walk.axis_to_cut();
    if (axis < 0) {
        bind_walk(walk);
        if (pass_ == Pass::only) {
            queue_ = {queue_.stream, queue_.index};
        }
        return dispatch(device_type, false);
    }
    const int64_t whole = walk.shape[axis], half = whole / 2;
    const int64_t first = half > part_alignment ? half - half % part_alignment : half;
    walk.shape[axis] = first;
    NINETOOTHED_TRY(run_in_parts(device_type, walk));
    walk.shape[axis] = whole - first;
    advance(walk, axis, first);
    NINETOOTHED_TRY(run_in_parts(device_type, walk));
    advance(walk, axis, -first);
    walk.shape[axis] = whole;
    return NINETOOTHED_SUCCESS;
}

void Call::bind_walk(const Walk &walk) noexcept {
    // Cutting may have left axes of size 1.
    int axes[max_ndim], rank = 0;
    for (int axis = walk.ndim - 1; axis >= 0; --axis) {
        if (walk.shape[axis] > 1) {
            axes[rank++] = axis;
        }
    }

    int64_t *const shared = registers_ + program_.walk;
    std::fill_n(shared + WalkRegisters::sizes, max_ndim, 1);
    std::fill_n(shared + WalkRegisters::multipliers, max_ndim, 0);
    std::fill_n(shared + WalkRegisters::shifts, max_ndim, 0);
    shared[WalkRegisters::rank] = std::max(rank, 1);
    shared[WalkRegisters::element_count] = 1;
    shared[WalkRegisters::copied_bytes] = walk.copies ? walk.operands[0].element_size : 0;
    for (int position = 0; position < rank; ++position) {
        const int64_t size = walk.shape[axes[position]];
        shared[WalkRegisters::element_count] *= size;
        shared[WalkRegisters::sizes + position] = size;
        // With 2^shift < size <= 2^(shift + 1), the rounded-up reciprocal fits 32 bits, and errs by
        // too little to change the quotient of an index below 2^31.
        const int shift = 63 - __builtin_clzll(size - 1);
        shared[WalkRegisters::shifts + position] = shift;
        shared[WalkRegisters::multipliers + position] =
            ((int64_t{1} << (32 + shift)) + size - 1) / size;
    }

    for (int index = 0; index < walk.operand_count; ++index) {
        int64_t *const own = input(walk.operands[index].slot);
        int64_t *const strides = own + ArrayRegisters::walk_strides;
        own[0] = reinterpret_cast<intptr_t>(walk.operands[index].data);
        std::fill_n(strides, max_ndim, 0);
        strides[0] = 1;
        for (int position = 0; position < rank; ++position) {
            strides[position] = walk.strides[index][axes[position]];
        }
    }
}

} // namespace ninetoothed::core

#include "core/plan.hpp"

#include "core/error.hpp"

#include <cstdlib>
#include <numeric>
#include <utility>

namespace ninetoothed::core {
namespace {

[[gnu::cold, gnu::noinline]] NineToothedResult
cannot_broadcast(const char *input_name, const NineToothedArray &input, const char *output_name,
                 const NineToothedArray &output) noexcept {
    return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                "`%s` has shape %s, which does not broadcast to the shape of `%s`, %s", input_name,
                format_sizes(input.shape, input.ndim).text, output_name,
                format_sizes(output.shape, output.ndim).text);
}

[[gnu::cold, gnu::noinline]] NineToothedResult
overlaps_itself(const char *name, const NineToothedArray &output, const int64_t *strides) noexcept {
    return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                "the output `%s` has shape %s and strides %s, so it may write one element twice",
                name, format_sizes(output.shape, output.ndim).text,
                format_sizes(strides, output.ndim).text);
}

// A stride of an axis of size 1 is never used, and may be any number.
int64_t magnitude(int64_t size, int64_t stride) noexcept {
    return size > 1 ? std::abs(stride) : 0;
}

// The set of all sums of `stride * index`, with each index from 0 to its own `last`.
class Sums {
public:
    void add_term(int64_t stride, int64_t last) noexcept {
        if (stride == 0) {
            return;
        }
        int place = 0;
        while (place < count_ && terms_[place].stride < stride) {
            ++place;
        }
        if (place < count_ && terms_[place].stride == stride) {
            terms_[place].last += last;
            return;
        }
        for (int moved = count_++; moved > place; --moved) {
            terms_[moved] = terms_[moved - 1];
        }
        terms_[place] = {stride, last, 0, 0};
    }

    // False only if no sum is from `low` to `high`.
    bool may_meet(int64_t low, int64_t high) noexcept {
        int64_t reach = 0, divisor = 0;
        for (int index = 0; index < count_; ++index) {
            Term &term = terms_[index];
            term.reach_below = reach;
            term.divisor = divisor = std::gcd(divisor, term.stride);
            reach += term.stride * term.last;
        }
        return search(count_ - 1, low, high);
    }

private:
    struct Term {
        int64_t stride, last;
        int64_t reach_below; // the greatest sum of the smaller terms
        int64_t divisor;     // of this stride and all smaller ones
    };

    // Where axes nest, as in views of one array, each term leaves only one or two indices to try.
    bool search(int top, int64_t low, int64_t high) noexcept {
        if (high < 0 || top < 0) {
            return low <= 0 && high >= 0;
        }
        const Term &term = terms_[top];
        if (high - high % term.divisor < low) {
            return false;
        }
        const int64_t needed = low - term.reach_below;
        const int64_t first = needed > 0 ? (needed + term.stride - 1) / term.stride : 0;
        for (int64_t index = first; index <= term.last && index * term.stride <= high; ++index) {
            if (--steps_left_ < 0 ||
                search(top - 1, low - index * term.stride, high - index * term.stride)) {
                return true;
            }
        }
        return false;
    }

    Term terms_[2 * max_ndim];
    int count_ = 0;
    int steps_left_ = 4096;
};

} // namespace

NineToothedResult broadcast_strides(const char *input_name, const NineToothedArray &input,
                                    const ArrayLayout &input_layout, const char *output_name,
                                    const NineToothedArray &output, Strides strides) noexcept {
    const int padding = output.ndim - input.ndim;
    if (padding < 0) {
        return cannot_broadcast(input_name, input, output_name, output);
    }
    for (int axis = 0; axis < output.ndim; ++axis) {
        if (axis >= padding && input.shape[axis - padding] == output.shape[axis]) {
            strides[axis] = input_layout.strides[axis - padding];
        } else if (axis < padding || input.shape[axis - padding] == 1) {
            strides[axis] = 0;
        } else {
            return cannot_broadcast(input_name, input, output_name, output);
        }
    }
    return NINETOOTHED_SUCCESS;
}

bool may_overlap_itself(int ndim, const int64_t *shape, const int64_t *strides) noexcept {
    // Each axis must step over all that the axes with no greater stride reach together.
    for (int axis = 0; axis < ndim; ++axis) {
        const int64_t stride = magnitude(shape[axis], strides[axis]);
        int64_t reach = 0;
        for (int other = 0; other < ndim; ++other) {
            const int64_t other_stride = magnitude(shape[other], strides[other]);
            if (other != axis && other_stride <= stride) {
                reach += other_stride * (shape[other] - 1);
            }
        }
        if (shape[axis] > 1 && stride <= reach) {
            return true;
        }
    }
    return false;
}

NineToothedResult check_output(const char *name, const NineToothedArray &output,
                               const ArrayLayout &layout) noexcept {
    if (layout.element_count > 1 && may_overlap_itself(output.ndim, output.shape, layout.strides)) {
        return overlaps_itself(name, output, layout.strides);
    }
    return NINETOOTHED_SUCCESS;
}

void flip_axes(int ndim, const int64_t *shape, Strides *strides, int64_t *offsets,
               int operand_count) noexcept {
    // Operand 0 goes last, since its signs decide for all.
    for (int operand = operand_count - 1; operand >= 0; --operand) {
        int64_t offset = 0;
        for (int axis = 0; axis < ndim; ++axis) {
            if (strides[0][axis] < 0 && shape[axis] > 1) {
                offset += strides[operand][axis] * (shape[axis] - 1);
                strides[operand][axis] = -strides[operand][axis];
            }
        }
        offsets[operand] = offset;
    }
}

void sort_axes(int ndim, int64_t *shape, Strides *strides, int operand_count) noexcept {
    const auto key = [&](int axis) { return magnitude(shape[axis], strides[0][axis]); };
    for (int next = 1; next < ndim; ++next) {
        for (int axis = next; axis > 0 && key(axis - 1) < key(axis); --axis) {
            std::swap(shape[axis - 1], shape[axis]);
            for (int operand = 0; operand < operand_count; ++operand) {
                std::swap(strides[operand][axis - 1], strides[operand][axis]);
            }
        }
    }
}

Overlap find_overlap(int ndim, const int64_t *shape, const Placement &first,
                     const Placement &second) noexcept {
    // Two elements share a byte if the first's address less the second's is in a small range.
    // That difference is `lowest` plus a sum of non-negative terms, one for each axis of each.
    int64_t lowest = static_cast<int64_t>(reinterpret_cast<uintptr_t>(first.data) -
                                          reinterpret_cast<uintptr_t>(second.data));
    if (lowest > 2 * max_array_bytes || lowest < -2 * max_array_bytes) {
        return Overlap::none;
    }
    bool identical = lowest == 0 && first.element_size == second.element_size;
    int64_t highest = lowest;
    for (int axis = 0; axis < ndim; ++axis) {
        const int64_t last = shape[axis] - 1;
        identical &= last == 0 || first.strides[axis] == second.strides[axis];
        for (const int64_t reach : {last * first.strides[axis] * first.element_size,
                                    -last * second.strides[axis] * second.element_size}) {
            (reach < 0 ? lowest : highest) += reach;
        }
    }
    if (identical) {
        return Overlap::identical;
    }
    if (lowest >= second.element_size || highest <= -first.element_size) {
        return Overlap::none;
    }

    Sums sums;
    for (int axis = 0; axis < ndim; ++axis) {
        for (const Placement *operand : {&first, &second}) {
            sums.add_term(magnitude(shape[axis], operand->strides[axis]) * operand->element_size,
                          shape[axis] - 1);
        }
    }
    return sums.may_meet(1 - first.element_size - lowest, second.element_size - 1 - lowest)
               ? Overlap::partial
               : Overlap::none;
}

} // namespace ninetoothed::core

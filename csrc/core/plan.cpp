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

// How long a search may take: microseconds, or milliseconds if giving up would refuse a call.
constexpr int quick_steps = 4096, patient_steps = 1 << 20;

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

    // False only if no sum is from `low` to `high`. It gives up after `steps`, and says true.
    bool may_meet(int64_t low, int64_t high, int steps) noexcept {
        steps_left_ = steps;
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
    int steps_left_ = 0;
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

bool repeats_an_element(const View &view) noexcept {
    if (!may_overlap_itself(view.ndim, view.shape, view.strides)) {
        return false;
    }
    // Two indices name one element if their difference times the strides is 0. Each axis is tried
    // as the first on which they differ: by 1 or more there, and by any amount on later axes.
    for (int first = 0; first < view.ndim; ++first) {
        if (view.shape[first] < 2) {
            continue;
        }
        Sums sums;
        int64_t wanted = -std::abs(view.strides[first]);
        sums.add_term(-wanted, view.shape[first] - 2);
        for (int axis = first + 1; axis < view.ndim; ++axis) {
            const int64_t last = view.shape[axis] - 1;
            const int64_t stride = magnitude(view.shape[axis], view.strides[axis]);
            sums.add_term(stride, 2 * last);
            wanted += stride * last;
        }
        if (sums.may_meet(wanted, wanted, patient_steps)) {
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

Span span_of(const View &view) noexcept {
    Span span = {0, view.element_size};
    for (int axis = 0; axis < view.ndim; ++axis) {
        const int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * view.element_size;
        (reach < 0 ? span.begin : span.end) += reach;
    }
    return span;
}

bool are_identical(const View &first, const View &second) noexcept {
    bool identical = first.data == second.data && first.element_size == second.element_size &&
                     first.ndim == second.ndim;
    for (int axis = 0; identical && axis < first.ndim; ++axis) {
        identical = first.shape[axis] == second.shape[axis] &&
                    (first.shape[axis] == 1 || first.strides[axis] == second.strides[axis]);
    }
    return identical;
}

bool share_memory(const View &first, const View &second, bool patiently) noexcept {
    const Span first_span = span_of(first), second_span = span_of(second);
    const int64_t distance = bytes_between(second.data, first.data);
    if (!spans_meet(second_span, first_span, distance)) {
        return false;
    }
    // Two elements share a byte if the first's address less the second's is in a small range.
    // That difference is `lowest` plus a sum of non-negative terms, one for each axis of each.
    const int64_t lowest = distance + first_span.begin - (second_span.end - second.element_size);
    Sums sums;
    for (const View *view : {&first, &second}) {
        for (int axis = 0; axis < view->ndim; ++axis) {
            sums.add_term(magnitude(view->shape[axis], view->strides[axis]) * view->element_size,
                          view->shape[axis] - 1);
        }
    }
    return sums.may_meet(1 - first.element_size - lowest, second.element_size - 1 - lowest,
                         patiently ? patient_steps : quick_steps);
}

Overlap find_overlap(int ndim, const int64_t *shape, const Placement &first,
                     const Placement &second) noexcept {
    const View first_view = {first.data, first.element_size, ndim, shape, first.strides};
    const View second_view = {second.data, second.element_size, ndim, shape, second.strides};
    if (are_identical(first_view, second_view)) {
        return Overlap::identical;
    }
    return share_memory(first_view, second_view) ? Overlap::partial : Overlap::none;
}

} // namespace ninetoothed::core

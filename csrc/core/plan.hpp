// The planner: how to walk any number of arrays together in few, long loops. It knows no device
// and never allocates. Strides are in elements, and the last axis is the fastest.
#pragma once

#include "core/array.hpp"

namespace ninetoothed::core {

// One operand's strides. Functions on several operands take an array of these.
using Strides = int64_t[max_ndim];

// Gives a checked `input` one stride for each axis of `output`, 0 where NumPy would stretch it.
NineToothedResult broadcast_strides(const char *input_name, const NineToothedArray &input,
                                    const ArrayLayout &input_layout, const char *output_name,
                                    const NineToothedArray &output, Strides strides) noexcept;

// Whether the axes, sorted by stride, fail to nest, so that two indices may name one element.
bool may_overlap_itself(int ndim, const int64_t *shape, const int64_t *strides) noexcept;

// Refuses a checked output that may overlap itself, with BAD_TENSOR_STRIDES.
NineToothedResult check_output(const char *name, const NineToothedArray &output,
                               const ArrayLayout &layout) noexcept;

// Reverses each axis along which operand 0 runs backwards, and sets `offsets[operand]` to where
// each operand's walk then starts. The shape must have elements.
void flip_axes(int ndim, const int64_t *shape, Strides *strides, int64_t *offsets,
               int operand_count) noexcept;

// Orders the axes by the magnitude of operand 0's strides, the greatest first.
void sort_axes(int ndim, int64_t *shape, Strides *strides, int operand_count) noexcept;

// Drops the axes of size 1, and joins neighbours that every operand steps through as one axis.
// The order of the elements is kept. Returns the new rank, which is 0 for a single element.
// The shape must have elements. For one operand, pass `&strides` and 1.
inline int merge_axes(int ndim, int64_t *shape, Strides *strides, int operand_count) noexcept {
    int merged = 0;
    for (int axis = 0; axis < ndim; ++axis) {
        const int64_t size = shape[axis];
        if (size == 1) {
            continue;
        }
        bool joins = merged > 0;
        for (int operand = 0; joins && operand < operand_count; ++operand) {
            joins = strides[operand][merged - 1] == strides[operand][axis] * size;
        }
        if (joins) {
            shape[merged - 1] *= size;
        } else {
            shape[merged++] = size;
        }
        for (int operand = 0; operand < operand_count; ++operand) {
            strides[operand][merged - 1] = strides[operand][axis];
        }
    }
    return merged;
}

// A walk over up to `Capacity` operands, of which operand 0 is an output.
template <int Capacity>
struct Plan {
    int operand_count;
    int ndim;
    int64_t shape[max_ndim];
    Strides strides[Capacity];
    // Set by `simplify`: where each operand's walk starts, in elements from its `data`.
    int64_t offsets[Capacity];

    // Call once the shape and the broadcast strides are filled in, if there are elements. The
    // output is then walked forwards through memory, on as few axes as can be, but at least one.
    void simplify() noexcept {
        flip_axes(ndim, shape, strides, offsets, operand_count);
        sort_axes(ndim, shape, strides, operand_count);
        ndim = merge_axes(ndim, shape, strides, operand_count);
        if (ndim == 0) {
            ndim = 1;
            shape[0] = 1;
            for (int operand = 0; operand < operand_count; ++operand) {
                strides[operand][0] = 1;
            }
        }
    }
};

// A checked array that has elements.
struct View {
    const void *data;
    int element_size, ndim;
    const int64_t *shape, *strides;
};

// The bytes that an array spans, from its `data`: the first, and one past the last.
struct Span {
    int64_t begin, end;
};

Span span_of(const View &view) noexcept;

inline int64_t bytes_between(const void *from, const void *to) noexcept {
    return static_cast<int64_t>(reinterpret_cast<uintptr_t>(to) -
                                reinterpret_cast<uintptr_t>(from));
}

// `distance` is from the first array's `data` to the second's.
inline bool spans_meet(const Span &first, const Span &second, int64_t distance) noexcept {
    return distance < first.end - second.begin && distance > first.begin - second.end;
}

// Whether each index names the same bytes in both.
bool are_identical(const View &first, const View &second) noexcept;

// These two are exact, but for rare layouts that would take too long, where they say true.
bool share_memory(const View &first, const View &second, bool patiently = false) noexcept;
bool repeats_an_element(const View &view) noexcept;

// An operand's place in memory, for `find_overlap`.
struct Placement {
    const void *data;
    int element_size;
    const int64_t *strides;
};

enum class Overlap {
    none,
    // Each index names the same bytes in both, so an element-wise operator may run in place.
    identical,
    // Anything else, including the rare layouts that would take too long to decide.
    partial
};

// How two operands that are walked over one shape, which has elements, share memory. Operands that
// only interleave, such as the two halves of a matrix, do not overlap.
Overlap find_overlap(int ndim, const int64_t *shape, const Placement &first,
                     const Placement &second) noexcept;

} // namespace ninetoothed::core

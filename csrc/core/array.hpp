// Checking and describing a caller's NineToothedArray.
#pragma once

#include <ninetoothed.h>

#include <cstdint>

namespace ninetoothed::core {

constexpr int max_ndim = NINETOOTHED_MAX_NDIM;
constexpr int data_type_count = NINETOOTHED_FLOAT8_E4M3 + 1;

// No array may span more bytes, so that sums of a few offsets cannot overflow.
constexpr int64_t max_array_bytes = int64_t{1} << 60;

constexpr bool is_data_type(int dtype) {
    return dtype >= 0 && dtype < data_type_count;
}

inline constexpr int8_t data_type_sizes[data_type_count] = {1, 2, 4, 8, 1, 2, 4, 8,
                                                            2, 2, 4, 8, 1, 1, 1};

// In bytes.
constexpr int data_type_size(int dtype) {
    return data_type_sizes[dtype];
}

// "float16" and so on; "unknown" for any other number.
const char *data_type_name(int dtype) noexcept;

// Words for a message. Use as `format_sizes(...).text` among the arguments of `fail`.
struct Text {
    char text[22 * max_ndim + 8];
};

// A shape or strides, as Python prints a tuple: "()", "(3,)", "(2, 3)".
Text format_sizes(const int64_t *sizes, int ndim) noexcept;

// "cpu" or "cuda:1".
Text format_device(const NineToothedArray &array) noexcept;

inline void row_major_strides(int ndim, const int64_t *shape, int64_t *strides) noexcept {
    // Unsigned, since the other sizes of an array with no elements may multiply to anything.
    uint64_t stride = 1;
    for (int axis = ndim - 1; axis >= 0; --axis) {
        strides[axis] = static_cast<int64_t>(stride);
        stride *= static_cast<uint64_t>(shape[axis] > 1 ? shape[axis] : 1);
    }
}

// What checking an array finds out.
struct ArrayLayout {
    int64_t element_count;
    // The least and the greatest offset of an element from `data`, in elements; 0 if there is none.
    int64_t lowest_offset;
    int64_t highest_offset;
    // The caller's, or row-major ones in place of NULL.
    int64_t strides[max_ndim];
};

// Checks all but `data`. `name` is what a message calls the array.
NineToothedResult check_layout(const char *name, const NineToothedArray *array,
                               ArrayLayout &layout) noexcept;

// Checks `data` too, which may be NULL only if there are no elements.
NineToothedResult check_array(const char *name, const NineToothedArray *array,
                              ArrayLayout &layout) noexcept;

// Refuses two checked arrays that are on different devices, with BAD_PARAM.
NineToothedResult check_same_device(const char *first_name, const NineToothedArray &first,
                                    const char *second_name,
                                    const NineToothedArray &second) noexcept;

} // namespace ninetoothed::core

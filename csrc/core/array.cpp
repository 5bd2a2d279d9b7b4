#include "core/array.hpp"

#include "core/error.hpp"

#include <cinttypes>
#include <cstdio>

namespace ninetoothed::core {
namespace {

// The refusals are out of line, to keep their text buffers off the stack of a good call.
[[gnu::cold, gnu::noinline]] NineToothedResult
bad_shape(const char *name, const NineToothedArray &array, const char *reason) noexcept {
    return fail(NINETOOTHED_BAD_TENSOR_SHAPE, "`%s` has shape %s, %s", name,
                format_sizes(array.shape, array.ndim).text, reason);
}

[[gnu::cold, gnu::noinline]] NineToothedResult bad_strides(const char *name,
                                                           const NineToothedArray &array) noexcept {
    return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                "`%s` has shape %s and strides %s, which span more than 2^60 bytes", name,
                format_sizes(array.shape, array.ndim).text,
                format_sizes(array.strides, array.ndim).text);
}

[[gnu::cold, gnu::noinline]] NineToothedResult null_data(const char *name,
                                                         const NineToothedArray &array) noexcept {
    return fail(NINETOOTHED_NULL_POINTER, "`%s` has shape %s, but its data is NULL", name,
                format_sizes(array.shape, array.ndim).text);
}

NineToothedResult check_header(const char *name, const NineToothedArray *array) noexcept {
    if (array == nullptr) {
        return fail(NINETOOTHED_NULL_POINTER, "`%s` is NULL", name);
    }
    if (array->device != NINETOOTHED_CPU && array->device != NINETOOTHED_CUDA) {
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED,
                    "`%s` has device %d, which is neither NINETOOTHED_CPU nor NINETOOTHED_CUDA",
                    name, array->device);
    }
    if (array->device == NINETOOTHED_CUDA && array->device_index < 0) {
        return fail(NINETOOTHED_BAD_PARAM, "`%s` has device_index %d, but GPUs count from 0", name,
                    array->device_index);
    }
    if (!is_data_type(array->dtype)) {
        return fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                    "`%s` has dtype %d, which is not a NineToothedDataType (0 to %d)", name,
                    array->dtype, data_type_count - 1);
    }
    if (array->ndim < 0 || array->ndim > max_ndim) {
        return fail(NINETOOTHED_BAD_TENSOR_SHAPE, "`%s` has ndim %d, which is not from 0 to %d",
                    name, array->ndim, max_ndim);
    }
    if (array->ndim > 0 && array->shape == nullptr) {
        return fail(NINETOOTHED_NULL_POINTER, "`%s` has ndim %d, but its shape is NULL", name,
                    array->ndim);
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace

const char *data_type_name(int dtype) noexcept {
    static constexpr const char *names[data_type_count] = {
        "int8",    "int16",    "int32",   "int64",   "uint8", "uint16",      "uint32",     "uint64",
        "float16", "bfloat16", "float32", "float64", "bool",  "float8_e5m2", "float8_e4m3"};
    return is_data_type(dtype) ? names[dtype] : "unknown";
}

Text format_sizes(const int64_t *sizes, int ndim) noexcept {
    Text result = {"("};
    size_t length = 1;
    for (int axis = 0; axis < ndim && axis < max_ndim; ++axis) {
        length += std::snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64,
                                axis > 0 ? ", " : "", sizes[axis]);
    }
    std::snprintf(result.text + length, sizeof result.text - length, ndim == 1 ? ",)" : ")");
    return result;
}

Text format_device(const NineToothedArray &array) noexcept {
    Text result = {"cpu"};
    if (array.device == NINETOOTHED_CUDA) {
        std::snprintf(result.text, sizeof result.text, "cuda:%d", array.device_index);
    }
    return result;
}

NineToothedResult check_layout(const char *name, const NineToothedArray *array,
                               ArrayLayout &layout) noexcept {
    NINETOOTHED_TRY(check_header(name, array));

    // Overflow is only noted here, since it is no fault in an array that has no elements.
    bool empty = false, too_many = false, too_far = false;
    int64_t count = 1, lowest = 0, highest = 0;
    for (int axis = array->ndim - 1; axis >= 0; --axis) {
        const int64_t size = array->shape[axis];
        if (size < 0) {
            return bad_shape(name, *array, "but no size may be negative");
        }
        const int64_t stride = array->strides != nullptr ? array->strides[axis] : count;
        layout.strides[axis] = stride;
        if (size == 0) {
            empty = true;
            continue;
        }
        int64_t reach;
        too_many |= __builtin_mul_overflow(count, size, &count);
        too_far |= __builtin_mul_overflow(size - 1, stride, &reach);
        too_far |= __builtin_add_overflow(lowest, reach < 0 ? reach : 0, &lowest);
        too_far |= __builtin_add_overflow(highest, reach > 0 ? reach : 0, &highest);
    }
    if (empty) {
        layout.element_count = layout.lowest_offset = layout.highest_offset = 0;
        return NINETOOTHED_SUCCESS;
    }

    const int64_t limit = max_array_bytes >> __builtin_ctz(data_type_size(array->dtype));
    if (too_many || count > limit) {
        return bad_shape(name, *array, "which is more than 2^60 bytes");
    }
    if (too_far || highest >= limit + lowest) {
        return bad_strides(name, *array);
    }
    layout.element_count = count;
    layout.lowest_offset = lowest;
    layout.highest_offset = highest;
    return NINETOOTHED_SUCCESS;
}

NineToothedResult check_array(const char *name, const NineToothedArray *array,
                              ArrayLayout &layout) noexcept {
    NINETOOTHED_TRY(check_layout(name, array, layout));
    if (array->data == nullptr && layout.element_count > 0) {
        return null_data(name, *array);
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult check_same_device(const char *first_name, const NineToothedArray &first,
                                    const char *second_name,
                                    const NineToothedArray &second) noexcept {
    if (first.device == second.device &&
        (first.device == NINETOOTHED_CPU || first.device_index == second.device_index)) {
        return NINETOOTHED_SUCCESS;
    }
    return fail(NINETOOTHED_BAD_PARAM, "`%s` is on %s, but `%s` is on %s; use one device",
                first_name, format_device(first).text, second_name, format_device(second).text);
}

} // namespace ninetoothed::core

#include "core/input_copy.hpp"

#include "core/error.hpp"

#include <cinttypes>

namespace ninetoothed::core {

InputCopy::~InputCopy() {
    const Device &device = device_of_type(device_type_);
    if (memory_ && !schedule_) {
        device.release(queue_, memory_);
    }
    if (entered_) {
        device.leave(queue_);
    }
}

NineToothedResult InputCopy::allocate(int ndim, const int64_t *walk_shape,
                                      const int64_t *input_strides, int element_size) noexcept {
    int64_t count = 1;
    for (int axis = ndim - 1; axis >= 0; --axis) {
        const bool stretched = input_strides[axis] == 0;
        shape[axis] = stretched ? 1 : walk_shape[axis];
        strides[axis] = stretched ? 0 : count;
        count *= shape[axis];
    }
    return reserve(count * element_size);
}

NineToothedResult InputCopy::duplicate(const View &input, int base) {
    constexpr int64_t alignment = 256;
    const Span span = span_of(input);
    const char *first = static_cast<const char *>(input.data) + span.begin;
    NINETOOTHED_TRY(reserve(span.end - span.begin + alignment));
    offset_ = (bytes_between(memory_, first) & (alignment - 1)) - span.begin;
    if (schedule_) {
        schedule_->add_copy(data() + span.begin, base, first, span.end - span.begin);
        return NINETOOTHED_SUCCESS;
    }
    return device_of_type(device_type_)
        .copy(queue_, data() + span.begin, first, span.end - span.begin);
}

NineToothedResult InputCopy::reserve(int64_t bytes) noexcept {
    const Device &device = device_of_type(device_type_);
    NINETOOTHED_TRY(device.enter(queue_));
    entered_ = true;
    void *memory;
    const NineToothedResult result =
        schedule_ ? schedule_->reserve_copy(bytes, memory) : device.allocate(queue_, bytes, memory);
    if (result == NINETOOTHED_INSUFFICIENT_WORKSPACE) {
        return fail(result,
                    "an input overlaps the output, and the %" PRId64
                    " bytes for a copy of it could not be allocated",
                    bytes);
    }
    NINETOOTHED_TRY(result);
    memory_ = memory;
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core

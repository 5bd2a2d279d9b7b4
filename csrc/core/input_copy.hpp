// Memory for a private copy of an input that overlaps an output, on any device.
#pragma once

#include "core/device.hpp"
#include "core/plan.hpp"

namespace ninetoothed::core {

// The copy lasts for all that is queued before this object goes.
class InputCopy {
public:
    InputCopy(int device_type, const Queue &queue) noexcept
        : device_type_(device_type), queue_{queue.stream, queue.index} {}
    InputCopy(const InputCopy &) = delete;
    InputCopy &operator=(const InputCopy &) = delete;
    ~InputCopy();

    // Makes room for the input's elements, densely and in the order of the walk. Call it once.
    NineToothedResult allocate(int ndim, const int64_t *walk_shape, const int64_t *input_strides,
                               int element_size) noexcept;

    char *data() const noexcept { return static_cast<char *>(memory_); }

    // Along an axis where the input is stretched, the size is 1 and the stride 0.
    int64_t shape[max_ndim];
    Strides strides;

private:
    const int device_type_;
    Queue queue_;
    bool entered_ = false;
    void *memory_ = nullptr;
};

} // namespace ninetoothed::core

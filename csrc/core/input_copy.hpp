// Memory for a private copy of an input that overlaps an output, on any device.
#pragma once

#include "core/device.hpp"
#include "core/schedule.hpp"

namespace ninetoothed::core {

// The copy lasts for all that is queued before this object goes. Given a schedule, it only takes
// room and a place in that.
class InputCopy {
public:
    InputCopy(int device_type, const Queue &queue, Schedule *schedule = nullptr) noexcept
        : device_type_(device_type), queue_{queue.stream, queue.index}, schedule_(schedule) {}
    InputCopy(const InputCopy &) = delete;
    InputCopy &operator=(const InputCopy &) = delete;
    ~InputCopy();

    // Makes room for the input's elements, densely and in the order of the walk. Call it once.
    NineToothedResult allocate(int ndim, const int64_t *walk_shape, const int64_t *input_strides,
                               int element_size) noexcept;

    // Or instead: copies all that the input spans, so that the copy has the input's strides and
    // alignment, and any kernel that takes the one takes the other. `base` is the input's, in the
    // schedule.
    NineToothedResult duplicate(const View &input, int base);

    char *data() const noexcept { return static_cast<char *>(memory_) + offset_; }

    // Along an axis where the input is stretched, the size is 1 and the stride 0.
    int64_t shape[max_ndim];
    Strides strides;

private:
    NineToothedResult reserve(int64_t bytes) noexcept;

    const int device_type_;
    Queue queue_;
    Schedule *const schedule_;
    bool entered_ = false;
    void *memory_ = nullptr;
    int64_t offset_ = 0;
};

} // namespace ninetoothed::core

// GPU memory that is had and given back in the order of a stream. Neither waits for the GPU, and a
// graph can capture both.
#pragma once

#include "core/device.hpp"

namespace ninetoothed::cuda {

NineToothedResult allocate_on_stream(const core::Queue &queue, int64_t bytes,
                                     void *&memory) noexcept;
void release_on_stream(const core::Queue &queue, void *memory) noexcept;

} // namespace ninetoothed::cuda

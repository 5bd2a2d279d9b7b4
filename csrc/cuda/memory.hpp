// GPU memory that is had and given back in the order of a stream. Neither waits for the stream, and
// both may be done while it captures a graph.
#pragma once

#include "core/device.hpp"

namespace ninetoothed::cuda {

// The queue has been entered. Its context then stays current until it is left.
NineToothedResult allocate_on_stream(core::Queue &queue, int64_t bytes, void *&memory) noexcept;
void release_on_stream(const core::Queue &queue, void *memory) noexcept;

} // namespace ninetoothed::cuda

// Which CUDA context a call runs in.
#pragma once

#include "core/device.hpp"

namespace ninetoothed::cuda {

// Makes a context current, and sets the queue's index and architecture. The context is the
// stream's. For a default stream it is the thread's own if that is on the right GPU, else that
// GPU's primary one. No context is remembered, so the process may destroy and create them as it
// likes.
NineToothedResult enter_context(core::Queue &queue) noexcept;

// All that a launch needs. A stream brings its context along, so with one GPU there is nothing to
// ask the driver; anything else is `enter_context`.
NineToothedResult enter_for_launch(core::Queue &queue) noexcept;

// Leaves the thread as `enter_context` found it.
void leave_context(const core::Queue &queue) noexcept;

} // namespace ninetoothed::cuda

// Which CUDA context a call runs in.
#pragma once

#include "core/device.hpp"
#include "core/error.hpp"
#include "cuda/driver.hpp"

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

// A launch needs no current context, but much else does.
template <typename Work>
NineToothedResult in_context(const core::Queue &queue, Work work) noexcept {
    if (queue.is_current) {
        return work();
    }
    core::Queue current{queue.stream, queue.index};
    NINETOOTHED_TRY(enter_context(current));
    const NineToothedResult result = work();
    leave_context(current);
    return result;
}

// While some thread captures a graph, the driver refuses calls that might spoil it, unless told
// that they are safe. Loading is no part of a graph, and nor is work on another stream.
class RelaxedCapture {
public:
    explicit RelaxedCapture(const Driver &driver)
        : driver_(driver), exchanged_(driver.ThreadExchangeStreamCaptureMode(&mode_) == 0) {}
    RelaxedCapture(const RelaxedCapture &) = delete;
    ~RelaxedCapture() {
        if (exchanged_) {
            driver_.ThreadExchangeStreamCaptureMode(&mode_);
        }
    }

private:
    const Driver &driver_;
    int mode_ = 2; // CU_STREAM_CAPTURE_MODE_RELAXED
    const bool exchanged_;
};

} // namespace ninetoothed::cuda

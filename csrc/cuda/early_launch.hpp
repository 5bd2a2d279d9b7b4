// Programmatic dependent launch: the GPU starts a kernel while the one before it still runs.
// That is safe only for a kernel that waits for its predecessor before it touches any memory.
// Whatever else was queued before it, such as a copy or an event, is waited for as usual.
#pragma once

#include "cuda/driver.hpp"

namespace ninetoothed::cuda {

struct LaunchShape {
    unsigned grid[3], block[3], shared_memory;
};

// For code that was compiled for this architecture. NINETOOTHED_OVERLAP_STEPS=0 makes it false.
bool can_launch_early(const Driver &driver, int architecture) noexcept;

Status launch_early(const Driver &driver, Function kernel, const LaunchShape &shape,
                    NineToothedStream stream, void **parameters) noexcept;

} // namespace ninetoothed::cuda

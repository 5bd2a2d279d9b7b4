// Scratch memory for calls that a graph captures.
//
// The driver could capture an allocation as nodes of the graph. But such a graph cannot be cloned,
// nested or instantiated twice, and the nodes keep each launch from overlapping the one before it.
// So the graph gets memory that is its own for as long as it, or any instance of it, lives.
#pragma once

#include "core/device.hpp"
#include "cuda/driver.hpp"

namespace ninetoothed::cuda {

// The graph that a stream is capturing, if any.
struct Capture {
    Capture(const Driver &driver, NineToothedStream stream) noexcept;

    Graph graph = nullptr;
    uint64_t id = 0;
};

// Calls on one stream run one after another, so they take turns with the same memory.
NineToothedResult borrow_from_graph(const core::Queue &queue, const Capture &capture, Pool pool,
                                    uint64_t bytes, void *&memory) noexcept;

// False if the memory was not borrowed.
bool return_to_graph(void *memory) noexcept;

} // namespace ninetoothed::cuda

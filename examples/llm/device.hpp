// Memory and a queue of work, on the CPU or the first GPU. It needs CUDA's driver, but no toolkit.
#pragma once

#include <ninetoothed.h>

#include <cstddef>
#include <functional>

class Device {
public:
    explicit Device(int type);

    const int type;
    NineToothedStream stream = nullptr;

    // Memory lasts until the program ends. The host can read and write the shared kind directly.
    void *allocate(size_t bytes) const;
    void *allocate_shared(size_t bytes) const;

    // It comes after the work that is queued.
    void upload(void *to, const void *from, size_t bytes) const;
    void wait() const;

    // On a GPU, puts the launches of `work` in a CUDA graph, and returns what replays that.
    std::function<void()> record(std::function<void()> work) const;
};

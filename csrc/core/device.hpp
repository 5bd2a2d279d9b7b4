// What the launcher needs of a kind of device. Each kind has its own folder, which implements this.
#pragma once

#include <ninetoothed/operator.h>

#include <iterator>
#include <memory>
#include <string>
#include <vector>

namespace ninetoothed::core {

// By device type, as the launch record spells them.
inline constexpr const char *device_names[] = {"cpu", "cuda"};
constexpr int device_type_count = static_cast<int>(std::size(device_names));

constexpr int grid_rank = 3;
// Along an axis of one launch: a program's id is an int32 on every device.
constexpr int64_t max_programs = INT32_MAX;

// From here up Triton uses features of one chip, so not even the PTX runs on a later one.
constexpr int first_exclusive_architecture = 90;

// Where a call runs.
struct Queue {
    static constexpr int any_index = -1;
    NineToothedStream stream;
    // Which device of its kind. `Device::enter` settles `any_index`, and sets the rest.
    int index;
    int architecture = 0;
    // What `Device::leave` must undo, in the device's own terms.
    int borrowed = 0;
    // Whether the device has been made current for more than launches.
    bool is_current = false;
    // The address of the memory that `Kernel::scratch_for` asks for.
    uint64_t scratch = 0;
};

// An argument that the kernel takes as a tensor descriptor. The launch has the array's address in
// its place, and then the array's sizes and strides, which the kernel takes too.
struct TensorMap {
    static constexpr int max_rank = 5;
    int position, element_size, swizzle;
    std::vector<int> box;
};

// What a kernel needs of a launch, beyond its arguments and its grid.
struct LaunchNeeds {
    // It is right for any number of programs, and best with as many as run at once.
    bool persistent = false;
    std::vector<TensorMap> tensor_maps;
    // Where the device allows, it starts by waiting for the launch before it to finish.
    bool waits = false;
};

// Code that is ready to run on one device, from any thread.
class Kernel {
public:
    virtual ~Kernel() = default;

    // Each argument sits in the low bytes of its slot. No axis of the grid is empty.
    virtual NineToothedResult launch(const Queue &queue, uint64_t *arguments, int argument_count,
                                     const int64_t *grid) const noexcept = 0;

    // Refuses now what `launch` would refuse on this thread, and gets what it would need.
    virtual NineToothedResult admit(const int64_t *grid) const noexcept = 0;

    // Whether a launch that has been admitted would start a parallel region on the host.
    virtual bool wakes_threads(const int64_t *) const noexcept { return false; }

    // The device memory that the programs of a launch need for themselves; usually none.
    virtual NineToothedResult scratch_for(const int64_t *, int64_t &bytes) const noexcept {
        bytes = 0;
        return NINETOOTHED_SUCCESS;
    }

    // Once, after loading. `needs` outlives the kernel.
    virtual NineToothedResult adopt(const LaunchNeeds &, const Queue &) noexcept {
        return NINETOOTHED_SUCCESS;
    }

    // Before it is destroyed because its library has been unloaded, and may be loaded again.
    virtual void retire() noexcept {}

    // Does now whatever the first launch on this queue would do.
    virtual NineToothedResult prepare(const Queue &) const noexcept { return NINETOOTHED_SUCCESS; }
};

// Why a driver will never load some code.
struct Rejection {
    NineToothedResult result = NINETOOTHED_SUCCESS;
    std::string message;
};

class Device {
public:
    // Makes the queue usable from this thread. After success, `leave` puts things back.
    virtual NineToothedResult enter(Queue &queue) const noexcept = 0;
    virtual void leave(const Queue &queue) const noexcept = 0;

    // Leaves `kernel` null if none of the code suits the queue's device, or if its driver rejects
    // all that does. It fails only for a reason that may pass, such as a lack of memory.
    virtual NineToothedResult load(const NineToothedKernelCode &code, const Queue &queue,
                                   std::unique_ptr<Kernel> &kernel, Rejection &rejection) const = 0;

    // Says why none of the code suits.
    virtual NineToothedResult refuse(const char *operator_name, const NineToothedKernelCode &code,
                                     const Queue &queue) const = 0;

    // Memory for an entered queue, had and given back in the order of its stream. Give it
    // back before leaving the queue.
    virtual NineToothedResult allocate(Queue &queue, int64_t bytes,
                                       void *&memory) const noexcept = 0;
    virtual void release(const Queue &queue, void *memory) const noexcept = 0;
    virtual NineToothedResult copy(const Queue &queue, void *to, const void *from,
                                   int64_t bytes) const noexcept = 0;

    // How many multiprocessors or threads an entered queue has.
    virtual int processors(const Queue &queue) const noexcept = 0;

    // Calls `function(context)`, which makes several launches, and wakes threads only once for all.
    virtual void keep_threads_ready(void (*function)(void *), void *context) const noexcept {
        function(context);
    }

    // Whether an element must lie at a multiple of its size.
    virtual bool needs_aligned_elements() const noexcept = 0;

protected:
    ~Device() = default;
};

} // namespace ninetoothed::core

namespace ninetoothed::cpu {
const core::Device &device() noexcept;
}

namespace ninetoothed::cuda {
const core::Device &device() noexcept;
}

namespace ninetoothed::core {

inline const Device &device_of_type(int type) noexcept {
    return type == NINETOOTHED_CUDA ? cuda::device() : cpu::device();
}

} // namespace ninetoothed::core

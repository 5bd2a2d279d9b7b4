#include "cuda/context.hpp"

#include "core/error.hpp"
#include "cuda/driver.hpp"

namespace ninetoothed::cuda {
namespace {

using core::Queue;

// The bits of `Queue::borrowed`.
enum Borrowed { pushed = 1, retained = 2 };

// NULL, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD belong to whichever context is current.
bool is_default(NineToothedStream stream) {
    return reinterpret_cast<uintptr_t>(stream) <= 2;
}

NineToothedResult push(const Driver &driver, Context context, Queue &queue) {
    NINETOOTHED_TRY(driver.check(driver.CtxPushCurrent_v2(context), "make a context current"));
    queue.borrowed |= pushed;
    return NINETOOTHED_SUCCESS;
}

NineToothedResult push_primary(const Driver &driver, Queue &queue) {
    const Gpu &gpu = driver.gpus[queue.index];
    // Retaining it each time revives a primary context that the process has reset.
    Context primary;
    NINETOOTHED_TRY(driver.check(driver.DevicePrimaryCtxRetain(&primary, gpu.handle),
                                 "open the GPU's primary context"));
    queue.borrowed |= gpu.retained.exchange(true) ? retained : 0;
    return push(driver, primary, queue);
}

// The index of the current context's GPU.
NineToothedResult current_index(const Driver &driver, int &index) {
    index = 0;
    if (driver.gpus.size() > 1) {
        int handle;
        NINETOOTHED_TRY(driver.check(driver.CtxGetDevice(&handle), "find the context's GPU"));
        while (index + size_t{1} < driver.gpus.size() && driver.gpus[index].handle != handle) {
            ++index;
        }
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult choose_context(const Driver &driver, Queue &queue) {
    const bool any_gpu = queue.index == Queue::any_index;
    if (!any_gpu) {
        NINETOOTHED_TRY(driver.check_index(queue.index));
    }
    Context context;
    NINETOOTHED_TRY(driver.check(driver.CtxGetCurrent(&context), "find the current context"));
    if (!is_default(queue.stream)) {
        const Context current = context;
        NINETOOTHED_TRY(
            driver.check(driver.StreamGetCtx(queue.stream, &context), "use the stream"));
        if (context != current) {
            NINETOOTHED_TRY(push(driver, context, queue));
        }
    }
    if (!context) {
        queue.index = any_gpu ? 0 : queue.index;
        return push_primary(driver, queue);
    }
    int index;
    NINETOOTHED_TRY(current_index(driver, index));
    if (any_gpu || index == queue.index) {
        queue.index = index;
        return NINETOOTHED_SUCCESS;
    }
    if (is_default(queue.stream)) {
        return push_primary(driver, queue);
    }
    return core::fail(NINETOOTHED_BAD_PARAM,
                      "the arrays are on cuda:%d, but the stream is on cuda:%d; set device_index, "
                      "or pass a stream of that GPU",
                      queue.index, index);
}

} // namespace

NineToothedResult enter_context(Queue &queue) noexcept {
    const Driver *driver;
    NINETOOTHED_TRY(Driver::open(driver));
    if (const NineToothedResult result = choose_context(*driver, queue)) {
        leave_context(queue);
        return result;
    }
    queue.is_current = true;
    queue.architecture = driver->gpus[queue.index].properties.architecture;
    return NINETOOTHED_SUCCESS;
}

NineToothedResult enter_for_launch(Queue &queue) noexcept {
    const Driver *driver;
    NINETOOTHED_TRY(Driver::open(driver));
    if (driver->gpus.size() > 1 || queue.index > 0 || is_default(queue.stream)) {
        return enter_context(queue);
    }
    queue.is_current = false;
    queue.index = 0;
    queue.architecture = driver->gpus[0].properties.architecture;
    return NINETOOTHED_SUCCESS;
}

// A failure here is not reported: the work has been queued, and a failed call must write nothing.
void leave_context(const Queue &queue) noexcept {
    const Driver &driver = Driver::opened();
    if (queue.borrowed & pushed) {
        Context popped;
        driver.CtxPopCurrent_v2(&popped);
    }
    if (queue.borrowed & retained) {
        driver.DevicePrimaryCtxRelease_v2(driver.gpus[queue.index].handle);
    }
}

} // namespace ninetoothed::cuda

#include "cuda/memory.hpp"

#include "cuda/context.hpp"
#include "cuda/graph_memory.hpp"

namespace ninetoothed::cuda {
namespace {

// CUmemPoolProps.
struct PoolProperties {
    int allocation_type = 1; // CU_MEM_ALLOCATION_TYPE_PINNED
    int handle_types = 0;
    int location_type = 1; // CU_MEM_LOCATION_TYPE_DEVICE
    int device = 0;
    void *reserved[9] = {};
};
static_assert(sizeof(PoolProperties) == 88);

constexpr int attribute_release_threshold = 4;

// The driver's default pool gives its memory back at each synchronisation, so that the next call
// would have to map it again, at the cost of many launches. That pool's settings are the host
// program's, so we keep a pool of our own, which holds on to what it has.
NineToothedResult find_pool(const Driver &driver, const Gpu &gpu, Pool &pool) noexcept {
    pool = gpu.pool.load(std::memory_order_acquire);
    if (pool) {
        return NINETOOTHED_SUCCESS;
    }
    PoolProperties properties;
    properties.device = gpu.handle;
    Pool created;
    NINETOOTHED_TRY(
        driver.check(driver.MemPoolCreate(&created, &properties), "make a memory pool"));
    uint64_t threshold = UINT64_MAX;
    const Status status =
        driver.MemPoolSetAttribute(created, attribute_release_threshold, &threshold);
    // Threads that race here each make a pool, and all but one throw theirs away.
    if (status == 0 && gpu.pool.compare_exchange_strong(pool, created)) {
        pool = created;
    } else {
        driver.MemPoolDestroy(created);
    }
    return driver.check(status, "make a memory pool");
}

} // namespace

NineToothedResult allocate_on_stream(core::Queue &queue, int64_t bytes, void *&memory) noexcept {
    if (!queue.is_current) {
        core::Queue current = queue;
        NINETOOTHED_TRY(enter_context(current));
        queue = current;
    }
    const Driver &driver = Driver::opened();
    const RelaxedCapture relaxed(driver);
    if (!driver.MemPoolCreate) {
        return driver.check(driver.MemAllocAsync(&memory, bytes, queue.stream), "allocate memory");
    }
    Pool pool;
    NINETOOTHED_TRY(find_pool(driver, driver.gpus[queue.index], pool));
    if (const Capture capture(driver, queue.stream); capture.graph) {
        return borrow_from_graph(queue, capture, pool, bytes, memory);
    }
    return driver.check(driver.MemAllocFromPoolAsync(&memory, bytes, pool, queue.stream),
                        "allocate memory");
}

void release_on_stream(const core::Queue &queue, void *memory) noexcept {
    if (return_to_graph(memory)) {
        return;
    }
    const Driver &driver = Driver::opened();
    const RelaxedCapture relaxed(driver);
    driver.MemFreeAsync(memory, queue.stream);
}

} // namespace ninetoothed::cuda

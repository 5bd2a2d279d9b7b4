#include "cuda/graph_memory.hpp"

#include "core/error.hpp"

#include <semaphore.h>

#include <algorithm>
#include <list>
#include <mutex>

namespace ninetoothed::cuda {
namespace {

constexpr int capture_is_active = 1;
constexpr unsigned non_blocking = 1, destructor_is_not_awaited = 1, move_reference = 1;
constexpr uintptr_t per_thread_stream = 2;
constexpr uint64_t least_bytes = 1 << 20;

struct Block {
    int gpu;
    uint64_t capture;
    const void *stream;
    uint64_t bytes;
    void *memory;
    bool is_borrowed;
    // Posted by the driver when the graph and its instances are gone, and their work is done.
    sem_t abandoned;
};

struct Blocks {
    std::mutex mutex;
    std::list<Block> all;
};

// Never destroyed, since a graph may outlive this library.
Blocks &blocks() {
    static Blocks &instance = *new Blocks;
    return instance;
}

// Spares the calls outside a capture the lock.
thread_local int borrowed_count = 0;

// Work on a stream of our own is no part of the graph.
NineToothedResult allocate_aside(const Driver &driver, Pool pool, Block &made) noexcept {
    NineToothedStream stream;
    NINETOOTHED_TRY(driver.check(driver.StreamCreate(&stream, non_blocking), "make a stream"));
    blocks().all.remove_if([&](Block &block) {
        const bool is_abandoned = block.gpu == made.gpu && sem_trywait(&block.abandoned) == 0;
        if (is_abandoned) {
            driver.MemFreeAsync(block.memory, stream);
        }
        return is_abandoned;
    });
    Status status = driver.MemAllocFromPoolAsync(&made.memory, made.bytes, pool, stream);
    if (status == 0 && (status = driver.StreamSynchronize(stream)) != 0) {
        driver.MemFreeAsync(made.memory, stream);
    }
    driver.StreamDestroy_v2(stream);
    return driver.check(status, "allocate memory");
}

NineToothedResult give_to_graph(const Driver &driver, Graph graph, Block &block) noexcept {
    // A function of the C library, because this one may have been unloaded by then.
    const auto destructor = reinterpret_cast<void (*)(void *)>(reinterpret_cast<void *>(&sem_post));
    UserObject object;
    Status status = driver.UserObjectCreate(&object, &block.abandoned, destructor, 1,
                                            destructor_is_not_awaited);
    if (status != 0) {
        sem_post(&block.abandoned);
    } else if ((status = driver.GraphRetainUserObject(graph, object, 1, move_reference)) != 0) {
        driver.UserObjectRelease(object, 1);
    }
    return driver.check(status, "give memory to a graph");
}

} // namespace

Capture::Capture(const Driver &driver, NineToothedStream stream) noexcept {
    int state = 0;
    if (!driver.StreamGetCaptureInfo_v2 ||
        driver.StreamGetCaptureInfo_v2(stream, &state, &id, &graph, nullptr, nullptr) != 0 ||
        state != capture_is_active) {
        graph = nullptr;
    }
}

NineToothedResult borrow_from_graph(const core::Queue &queue, const Capture &capture, Pool pool,
                                    uint64_t bytes, void *&memory) noexcept {
    return core::without_exceptions([&]() -> NineToothedResult {
        const Driver &driver = Driver::opened();
        // One handle names each thread's default stream. The driver gives no IDs during a capture.
        const void *stream = reinterpret_cast<uintptr_t>(queue.stream) == per_thread_stream
                                 ? &borrowed_count
                                 : queue.stream;
        const std::lock_guard<std::mutex> lock(blocks().mutex);
        Block *found = nullptr;
        uint64_t largest = 0;
        for (Block &block : blocks().all) {
            if (block.capture == capture.id && block.stream == stream && !block.is_borrowed) {
                largest = std::max(largest, block.bytes);
                found = block.bytes >= bytes ? &block : found;
            }
        }
        if (!found) {
            // Growing by half at least, a stream's blocks add up to three times the largest.
            const uint64_t size = std::max({bytes, largest + largest / 2, least_bytes});
            std::list<Block> made{{queue.index, capture.id, stream, size, nullptr, true, {}}};
            found = &made.front();
            sem_init(&found->abandoned, 0, 0);
            NINETOOTHED_TRY(allocate_aside(driver, pool, *found));
            blocks().all.splice(blocks().all.end(), made);
            NINETOOTHED_TRY(give_to_graph(driver, capture.graph, *found));
        }
        found->is_borrowed = true;
        ++borrowed_count;
        memory = found->memory;
        return NINETOOTHED_SUCCESS;
    });
}

bool return_to_graph(void *memory) noexcept {
    if (borrowed_count == 0) {
        return false;
    }
    const std::lock_guard<std::mutex> lock(blocks().mutex);
    for (Block &block : blocks().all) {
        if (block.memory == memory) {
            block.is_borrowed = false;
            --borrowed_count;
            return true;
        }
    }
    return false;
}

} // namespace ninetoothed::cuda

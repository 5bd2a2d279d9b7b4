// Sharing a range of work among OpenMP's threads. The host program decides how many there are.
#pragma once

#include <cstdint>

namespace ninetoothed::cpu {

// Each thread gets at least this many elements, or waking it would cost more than it saves.
constexpr int64_t elements_per_thread = 32768;
// Likewise inside `keep_threads_ready`, where no thread has to be woken.
constexpr int64_t elements_per_ready_thread = 4096;

// How many threads may be used now: 1 without OpenMP, inside the host's parallel region, and after
// `fork`.
int available_threads() noexcept;

// How many threads are worth using for `count` items of about `cost` elements each.
inline int thread_count(int64_t count, int64_t cost,
                        int64_t least_share = elements_per_thread) noexcept {
    int64_t elements;
    if (__builtin_mul_overflow(count, cost, &elements)) {
        elements = INT64_MAX;
    }
    const int64_t shares = elements / least_share;
    const int64_t useful = shares < count ? shares : count;
    if (useful < 2) {
        return 1;
    }
    const int available = available_threads();
    return useful < available ? static_cast<int>(useful) : available;
}

enum class Sharing {
    // Each thread gets one range, in one call.
    fixed,
    // Each thread takes its range a piece at a time, and then helps with its neighbours'. No item
    // may wait for another.
    balanced,
};

using RangeFunction = void (*)(const void *body, int64_t begin, int64_t end, int thread);

void run_in_parallel(int64_t count, int threads, Sharing sharing, RangeFunction function,
                     const void *body) noexcept;

// Splits 0 to `count` into ranges, and calls `body(begin, end, thread)` for each. Calls that run
// at the same time have a different `thread` below `threads`. The body must not throw.
template <typename Body>
void parallel_for(int64_t count, int threads, const Body &body,
                  Sharing sharing = Sharing::fixed) noexcept {
    if (threads <= 1) {
        body(int64_t{0}, count, 0);
        return;
    }
    const RangeFunction function = [](const void *erased, int64_t begin, int64_t end, int thread) {
        (*static_cast<const Body *>(erased))(begin, end, thread);
    };
    run_in_parallel(count, threads, sharing, function, &body);
}

// Calls `function(context)` on this thread, while the others watch for work. All its uses of
// `parallel_for` then share one parallel region, which takes several times as long to start as one
// of them does.
void keep_threads_ready(void (*function)(void *context), void *context) noexcept;

bool threads_are_ready() noexcept;

} // namespace ninetoothed::cpu

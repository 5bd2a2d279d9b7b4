// What every kernel needs: its arguments, its place in the grid, scalar memory, and its entry
// point.
#pragma once

#include "prefetch.hpp"

namespace {

// The flags of `program_cost`, which <ninetoothed/cpu_kernel.h> explains.
constexpr u64 never_waits = u64(1) << 62, guessed = u64(1) << 61;

struct Position {
    i32 id[3];
    i32 count[3];
};

// Addresses are integers: a kernel computes them for masked lanes too, far outside any array.
template <class T>
NINETOOTHED_INLINE T load(i64 address) {
    T value;
    __builtin_memcpy(&value, reinterpret_cast<const void *>(address), sizeof value);
    return value;
}

template <class T>
NINETOOTHED_INLINE T load_volatile(i64 address) {
    return *reinterpret_cast<const volatile T *>(address);
}

template <class T>
NINETOOTHED_INLINE void store(i64 address, T value) {
    __builtin_memcpy(reinterpret_cast<void *>(address), &value, sizeof value);
}

template <class T>
NINETOOTHED_INLINE T argument(const u64 *arguments, int position) {
    return load<T>(reinterpret_cast<i64>(arguments + position));
}

template <void (&Program)(const u64 *, const Position &, i64, Stream *), int StreamCount>
void run_programs(const u64 *arguments, const i64 *grid, i64 begin, i64 end, void *scratch) {
    // An unmapped address is harmless to prefetch, but slow.
    Stream streams[StreamCount + 1];
    for (Stream &stream : streams) {
        stream = {reinterpret_cast<i64>(streams), 0, 0, 0, 0, 0, 0};
    }
    Position position{{i32(begin), 0, 0}, {i32(grid[0]), i32(grid[1]), i32(grid[2])}};
    if (begin >= grid[0]) {
        position.id[0] = begin % grid[0];
        position.id[1] = begin / grid[0] % grid[1];
        position.id[2] = begin / grid[0] / grid[1];
    }
    for (i64 index = begin; index < end; ++index) {
        Program(arguments, position, reinterpret_cast<i64>(scratch), streams);
        if (++position.id[0] < position.count[0]) {
            continue;
        }
        position.id[0] = 0;
        if (++position.id[1] < position.count[1]) {
            continue;
        }
        position.id[1] = 0;
        ++position.id[2];
    }
}

} // namespace

// `NineToothedCpuKernel` of <ninetoothed/cpu_kernel.h>, which a kernel is compiled without.
struct NineToothedCpuKernel {
    void (*run)(const u64 *, const i64 *, i64, i64, void *);
    u64 scratch_size;
    u64 program_cost;
};

#ifndef NINETOOTHED_SYMBOL
#define NINETOOTHED_SYMBOL ninetoothed_kernel
#define NINETOOTHED_VISIBILITY "default"
#endif

// A shared routine is a class with a function `run`, which many kernels use in the same form. The
// toolchain may compile it once, with the first of these, and put the second before each kernel.
#define NINETOOTHED_DEFINE_ROUTINE(symbol, ...)                                                    \
    extern "C" __attribute__((weak, visibility("hidden"))) void symbol(const void *arguments) {    \
        __VA_ARGS__::run(arguments);                                                               \
    }

#define NINETOOTHED_USE_ROUTINE(symbol, ...)                                                       \
    extern "C" __attribute__((visibility("hidden"))) void symbol(const void *);                    \
    namespace {                                                                                    \
    template <>                                                                                    \
    inline void __VA_ARGS__::run(const void *arguments) {                                          \
        symbol(arguments);                                                                         \
    }                                                                                              \
    }

#define NINETOOTHED_RUN(program, streams, scratch_size) run_programs<program, streams>
#define NINETOOTHED_FLAGS never_waits

// It is weak, because two operators in one program may share a kernel.
#define NINETOOTHED_KERNEL(program, streams, scratch_size, cost)                                   \
    extern "C" __attribute__((weak, visibility(NINETOOTHED_VISIBILITY)))                           \
    const NineToothedCpuKernel NINETOOTHED_SYMBOL = {                                              \
        NINETOOTHED_RUN(program, streams, scratch_size), scratch_size, (cost) | NINETOOTHED_FLAGS}

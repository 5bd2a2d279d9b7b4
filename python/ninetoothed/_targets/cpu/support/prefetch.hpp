// Guessing where an access will be next. A wrong guess costs time, and nothing else.
#pragma once

#include "vector.hpp"

namespace {

constexpr i64 cache_line = 64;

struct Stream {
    i64 next, last, step, older_step;
    // For a tile: the rows that are still to be fetched, from `next` on.
    i64 rows, pitch, row_bytes;
};

// It expects steps that have begun to repeat, alone or in pairs, to go on doing so, and a walk
// along a row to continue. After other jumps it fetches nothing new.
NINETOOTHED_INLINE void track(Stream &stream, i64 address, i64 bytes) {
    const i64 step = address - stream.last;
    const bool is_walking = step == bytes || stream.step == bytes || stream.older_step == bytes;
    stream.next = address + (step == stream.older_step ? stream.step : is_walking ? bytes : 0);
    stream.older_step = stream.step;
    stream.step = step;
    stream.last = address;
}

// So long a row would push the one in use out of the cache. That one is then fetched, to no effect.
NINETOOTHED_INLINE i64 next_of(const Stream &stream, i64 length, i64 size) {
    return length * size >= 64 << 10 ? stream.last : stream.next;
}

NINETOOTHED_INLINE void prefetch(i64 address, i64 offset, i64 size) {
    __builtin_prefetch(reinterpret_cast<const void *>(address + offset * size));
}

NINETOOTHED_INLINE void prefetch(i64 address, i64 distance) {
    __builtin_prefetch(reinterpret_cast<const void *>(address + distance), 0, 2);
}

// Unlike the others, it goes all the way to the first cache.
NINETOOTHED_INLINE void prefetch_near(i64 address) {
    __builtin_prefetch(reinterpret_cast<const void *>(address), 0, 3);
}

NINETOOTHED_INLINE void prefetch_beside(i64 address, i64 length, i64 size) {
    prefetch(address, length * size);
}

NINETOOTHED_INLINE void track_row(Stream &stream, i64 address, i64 count, i64 size) {
    const i64 bytes = count * size;
    if (stream.rows == 0) {
        track(stream, address, bytes);
    }
    if (stream.rows == 1) {
        stream.pitch = address - stream.last;
    }
    stream.row_bytes = bytes;
    ++stream.rows;
}

// Fetches one of so many equal parts of what is left of a tile. It goes only to the second cache,
// because rows that are a power of two apart would evict each other from the first.
NINETOOTHED_INLINE void prefetch_part(Stream &stream, u32 parts) {
    for (u32 count = (u32(stream.rows) + parts - 1) / parts; count > 0; --count) {
        const i64 end = stream.next + stream.row_bytes;
        for (i64 line = stream.next & -cache_line; line < end; line += cache_line) {
            __builtin_prefetch(reinterpret_cast<const void *>(line), 0, 2);
        }
        stream.next += stream.pitch;
        --stream.rows;
    }
}

// The same for each of a list that ends in null.
NINETOOTHED_INLINE void prefetch_parts(Stream *const *streams, i64 parts) {
    for (; *streams; ++streams) {
        prefetch_part(**streams, parts > 1 ? parts : 1);
    }
}

// Where the next tile will be: as far on as the last two were, or else `usual_step` on.
NINETOOTHED_INLINE i64 expect(Stream &stream, i64 address, i64 usual_step) {
    const i64 step = address - stream.last;
    const i64 next = address + (step == stream.step ? step : usual_step);
    stream.step = step;
    stream.last = address;
    return next;
}

// Fetches the rows of a tile in order, a few cache lines at each turn. A turn comes after each
// `sweep_interval` steps of a product's inner loop, since a long burst would stall it.
struct Sweep {
    i64 row, offset, rows, pitch, row_bytes, lines_per_turn;
};

// With AVX2 a step does half as many multiply-adds.
constexpr int sweep_interval = vector_bytes == 32 ? 64 : 32;

NINETOOTHED_INLINE Sweep sweep_over(i64 address, i64 pitch, i64 rows, i64 row_bytes, i64 turns) {
    row_bytes += (address | pitch) % cache_line == 0 ? 0 : cache_line - 1;
    const u32 lines = rows * ((row_bytes + cache_line - 1) / cache_line);
    return {address, 0, rows, pitch, row_bytes, (lines + u32(turns) - 1) / u32(turns)};
}

NINETOOTHED_INLINE void advance(Sweep &sweep) {
    if (sweep.rows <= 0) {
        return;
    }
    i64 row = sweep.row, offset = sweep.offset, count = sweep.lines_per_turn;
    do {
        prefetch(row, offset);
        offset += cache_line;
        if (offset >= sweep.row_bytes) {
            offset = 0;
            row += sweep.pitch;
            count = --sweep.rows > 0 ? count : 0;
        }
    } while (--count > 0);
    sweep.row = row, sweep.offset = offset;
}

} // namespace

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

NINETOOTHED_INLINE void prefetch(const Stream &stream, i64 offset, i64 size) {
    __builtin_prefetch(reinterpret_cast<const void *>(stream.next + offset * size));
}

NINETOOTHED_INLINE void prefetch(i64 address, i64 distance) {
    __builtin_prefetch(reinterpret_cast<const void *>(address + distance), 0, 2);
}

NINETOOTHED_INLINE void track_row(Stream &stream, i64 address, i64 bytes) {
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

} // namespace

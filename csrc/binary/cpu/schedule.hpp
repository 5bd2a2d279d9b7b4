// How the CPU runs a plan.
//
// A kernel takes only neighbouring elements of its own types. So the walk is cut into tiles, whose
// columns lie along the last axis and whose rows lie along one other. An operand that is strided,
// transposed or of another type passes through a small buffer, a tile at a time.
#pragma once

#include "binary/cpu/copy.hpp"
#include "binary/cpu/kernel.hpp"
#include "binary/plan.hpp"

namespace ninetoothed::binary {

// The most elements that are converted at a time.
constexpr int max_converted_run = 512;

// The most bytes of one operand in a tile that is copied, unless it is transposed.
constexpr int small_tile_bytes = 4096;

// The stack that each thread sets aside for the inputs' tiles.
constexpr int tile_buffer_bytes = 36 * 1024;

enum class Access : int8_t {
    direct,
    // One value for a whole run. The kernel reads it from one block, again and again.
    uniform,
    buffered
};

struct Lane {
    int operand; // in the plan
    int element_size;
    Access access;
    Pitch pitch;
    // From the array's type to the kernel's, or the other way for the output.
    Kernel conversion;
    // How many bytes ahead to prefetch from the array.
    int64_t lookahead;
};

struct Schedule {
    Kernel kernel;
    Lane c, a, b;
    // Each thread's share is one call of the kernel.
    bool single_run;

    // The rest is set only if it is not.
    int row_axis; // -1 if the walk has one axis
    Extent tile;
    // Whether a tile is one run, with its rows end to end, rather than a run for each row.
    bool packed;
    // Whether the kernel takes many rows in one call, when it does not stream.
    bool takes_rows;
    // The elements from one row of a buffer to the next, unless the tile is packed.
    int64_t buffer_columns;
    // How many equal parts the tile buffer is cut into.
    int buffer_count;
    // Whether any operand has a conversion.
    bool converts;
    bool may_stream;
    // Of all three operands.
    int64_t total_bytes;
};

void make_schedule(const Plan &plan, Schedule &schedule) noexcept;

// Shares the tiles among the threads, and computes them.
void run_tiles(const Plan &plan, const Schedule &schedule, const Pointers &pointers) noexcept;

} // namespace ninetoothed::binary

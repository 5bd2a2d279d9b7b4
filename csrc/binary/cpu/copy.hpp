// Moving a tile of elements between an array and a buffer.
#pragma once

#include <cstdint>

namespace ninetoothed::binary {

// In bytes.
struct Pitch {
    int64_t row, column;
};

struct Extent {
    int64_t rows, columns;
};

// `gather` may write this many bytes past the end of a buffer's row.
constexpr int gather_overshoot = 64;

// The copies for one size of element and one instruction set.
struct Copies {
    // Copies a tile into a buffer whose rows are dense, and `row_pitch` bytes apart.
    void (*gather)(char *buffer, int64_t row_pitch, const char *array, const Pitch &pitch,
                   Extent extent);
    // Copies a dense buffer out to a tile.
    void (*scatter)(char *array, Pitch pitch, const char *buffer, Extent extent);
    // Repeats one element over whole cache lines.
    void (*repeat)(char *buffer, int64_t bytes, const char *element);
};

const Copies &find_copies(int element_size) noexcept;

} // namespace ninetoothed::binary

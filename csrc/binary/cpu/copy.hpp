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

// `gather` and `fill` may write this many bytes past the end of a buffer's row.
constexpr int copy_overshoot = 16;

// Copies a tile into a buffer whose rows are dense, and `row_pitch` bytes apart.
void gather(char *buffer, int64_t row_pitch, const char *array, Pitch pitch, Extent extent,
            int element_size) noexcept;

// Copies a dense buffer out to a tile.
void scatter(char *array, Pitch pitch, const char *buffer, Extent extent,
             int element_size) noexcept;

// Repeats one element over `bytes` bytes.
void fill(char *buffer, int64_t bytes, const char *element, int element_size) noexcept;

} // namespace ninetoothed::binary

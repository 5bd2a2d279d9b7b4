// The built-in inner loops, and how to find one.
#pragma once

#include "cpu/level.hpp"

#include <ninetoothed/detail/binary_abi.hpp>

namespace ninetoothed::binary {

// The most bytes in one block of one operand: float64 beside a bool.
constexpr int max_block_bytes = 8 * detail::block_bytes;

// A built-in loop takes several rows in one call, if its options have these as their context. A row
// need not be whole blocks: its last one may overlap the one before, unless `c` is also an input.
struct Rows {
    int64_t count;
    // In bytes.
    int64_t c_pitch, a_pitch, b_pitch;
};

// A loop over neighbouring elements, for one instruction set.
struct Kernel {
    detail::Loop loop; // NULL if there is none
    // `loop` takes only multiples of this many elements, a power of two.
    int16_t multiple;
    int8_t c_size, a_size, b_size;
    // Roughly how many additions one element is worth.
    int8_t cost;

    // Takes any count, and any alignment of `c`.
    void run(char *c, const char *a, const char *b, int64_t count,
             const detail::LoopOptions &options) const noexcept {
        const bool aligned = reinterpret_cast<uintptr_t>(c) % detail::block_bytes == 0;
        if ((count & (multiple - 1)) == 0 && (aligned || (count <= multiple && !options.streams))) {
            loop(c, a, b, count, options);
        } else if (count < multiple) {
            run_padded(c, a, b, static_cast<int>(count), options);
        } else {
            run_ragged(c, a, b, count, options);
        }
    }

    // Even a lone element is computed as part of a block, so all meet the same instructions.
    void run_padded(char *c, const char *a, const char *b, int count,
                    const detail::LoopOptions &options) const noexcept;
    void run_ragged(char *c, const char *a, const char *b, int64_t count,
                    const detail::LoopOptions &options) const noexcept;
};

// Each takes two inputs of one dtype. GT and GE have no loops: swap the inputs of LT and LE.
// 16-bit floats have loops only for the cheap operators, where converting aside would show.
Kernel find_integer_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept;
Kernel find_float_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept;
Kernel find_comparison_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept;

// Compares an int64 with a uint64, exactly.
Kernel find_mixed_sign_kernel(NineToothedBinaryOp op, bool a_is_signed, cpu::Level level) noexcept;

// Converts `a` into `c`, and ignores `b`. There is none where the bits stay the same.
Kernel find_conversion(int to, int from, cpu::Level level) noexcept;

} // namespace ninetoothed::binary

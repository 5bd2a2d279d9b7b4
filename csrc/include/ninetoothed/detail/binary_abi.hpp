// What the runtime exports for <ninetoothed/binary.hpp> and the Python extension. Do not call it.
// Programs built with that header hold these layouts, so they change only with the soname.
#pragma once

#include <ninetoothed.h>

#include <cstdint>

namespace ninetoothed::detail {

struct LoopInput {
    // 1, or 0 if the input is one block that holds one value throughout and serves every block.
    int64_t step;
    // How many bytes ahead to prefetch.
    int64_t lookahead;
};

struct LoopOptions {
    LoopInput a, b;
    // Whether to write whole blocks past the cache. `c` is then a multiple of `block_bytes`.
    bool streams;
    const void *context;
};

// Computes `count` neighbouring elements. `c` is either apart from an input, or the very same.
using Loop = void (*)(char *c, const char *a, const char *b, int64_t count,
                      const LoopOptions &options);

// A block has as many elements as fill this many bytes of the loop's narrowest operand.
constexpr int block_bytes = 64;

struct CustomOperator {
    Loop loops[3];     // baseline, AVX2, AVX-512
    int32_t dtypes[3]; // c, a, b
    const void *context;
};

} // namespace ninetoothed::detail

extern "C" {

// Sets the last error for an allocation that failed in the header, and returns the result for it.
NINETOOTHED_API NineToothedResult ninetoothed_internal_out_of_memory();

// A plan with no operator, for the function below.
NINETOOTHED_API NineToothedResult ninetoothed_internal_binary_create(NineToothedBinary **plan,
                                                                     const NineToothedArray *c,
                                                                     const NineToothedArray *a,
                                                                     const NineToothedArray *b);

NINETOOTHED_API NineToothedResult ninetoothed_internal_binary_calculate(
    const NineToothedBinary *plan, const ninetoothed::detail::CustomOperator *custom, void *c,
    const void *a, const void *b);

// `ninetoothed_binary` on the GPU, where one input is a single element in host memory.
NINETOOTHED_API NineToothedResult ninetoothed_internal_binary_with_number(NineToothedBinaryOp op,
                                                                          const NineToothedArray *c,
                                                                          const NineToothedArray *a,
                                                                          const NineToothedArray *b,
                                                                          NineToothedStream stream);

// The dtype and shape of a new array for `a op b`. `c->shape` is set to `shape`, which has room for
// NINETOOTHED_MAX_NDIM sizes.
NINETOOTHED_API NineToothedResult ninetoothed_internal_binary_result(NineToothedBinaryOp op,
                                                                     const NineToothedArray *a,
                                                                     const NineToothedArray *b,
                                                                     NineToothedArray *c,
                                                                     int64_t *shape);
}

/* How the runtime calls a generated CPU kernel. For generated code only. */
#ifndef NINETOOTHED_CPU_KERNEL_H
#define NINETOOTHED_CPU_KERNEL_H

#include <stdint.h>

#define NINETOOTHED_CPU_SCRATCH_ALIGNMENT 64

/* The parts of `program_cost`. Older kernels have neither flag. */
#define NINETOOTHED_CPU_COST_MASK ((UINT64_C(1) << 61) - 1)
/* No program waits for another, so programs may be handed to threads in any order. */
#define NINETOOTHED_CPU_NEVER_WAITS (UINT64_C(1) << 62)
/* The kernel has a loop whose length is known only when it runs. */
#define NINETOOTHED_CPU_COST_IS_A_GUESS (UINT64_C(1) << 61)

/* One kernel, compiled for one instruction set. The runtime owns the threads and their scratch. */
typedef struct {
    /* Runs programs `begin` to `end - 1` of the grid in order; axis 0 of the grid varies fastest.
     * Each argument sits in the low bytes of its 8-byte slot. */
    void (*run)(const uint64_t *arguments, const int64_t *grid, int64_t begin, int64_t end,
                void *scratch);
    /* The bytes of scratch that one thread needs. */
    uint64_t scratch_size;
    /* Roughly how many elements one program works on, to decide whether threads pay. */
    uint64_t program_cost;
} NineToothedCpuKernel;

#endif

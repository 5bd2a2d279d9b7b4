/* How generated code and language bindings hand an operator to the runtime. Not for use by hand.
 *
 * These layouts are frozen. A later version may only append members to NineToothedOperator, and
 * raises NINETOOTHED_OPERATOR_ABI_VERSION when it does. */
#ifndef NINETOOTHED_OPERATOR_H
#define NINETOOTHED_OPERATOR_H

/* Relative, so that a copy of these headers works with no include path. */
#include "../ninetoothed.h"
#include "cpu_kernel.h"

#include <stddef.h>

#define NINETOOTHED_OPERATOR_ABI_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* An image of the kind SCRATCH holds no code. Its `size` is the bytes of global memory that each
 * program of the kernel needs, in the images for its architecture. */
enum { NINETOOTHED_IMAGE_CUBIN = 0, NINETOOTHED_IMAGE_PTX = 1, NINETOOTHED_IMAGE_SCRATCH = 2 };

/* One GPU kernel, compiled for one architecture. */
typedef struct {
    const void *data; /* followed by a zero byte */
    uint64_t size;
    const char *entry;
    int32_t kind;
    int32_t architecture; /* such as 80; from 90 up, an image serves that one chip */
    int32_t threads;
    int32_t shared_memory; /* dynamic, in bytes */
} NineToothedImage;

/* All the code of one kernel of the launch record. With none, its variants are passed over. */
typedef struct {
    const NineToothedImage *images;
    /* Baseline, AVX2, AVX-512, AVX-512 with VNNI, and with BF16 too. On AArch64: NEON, NEON with
     * DotProd, and with BF16 too. NULL where not built. */
    const NineToothedCpuKernel *const *levels;
    int32_t image_count;
    int32_t level_count;
} NineToothedKernelCode;

typedef struct {
    int32_t abi_version;
    int32_t kernel_count;
    const char *record; /* the launch record, in JSON */
    const NineToothedKernelCode *kernels;
    void **state; /* points to NULL at first; the runtime keeps its own tables there */
    /* Just in time, this stands in for `kernels`. It is called with no lock held, perhaps by
     * several threads at once. The code must last as long as the state. `architecture` is 0 on the
     * CPU. */
    NineToothedResult (*compile)(void *context, int32_t kernel, int32_t architecture,
                                 NineToothedKernelCode *code);
    void *context;
} NineToothedOperator;

typedef struct {
    int32_t architecture;
    int32_t multiprocessors;
    int32_t shared_memory; /* the most that one program may have, in bytes */
} NineToothedGpuProperties;

/* <op>_run. Each parameter has a pointer to its NineToothedArray, double or int64_t, or NULL if it
 * is omitted. `keys` holds only the open keys. */
NINETOOTHED_API NineToothedResult ninetoothed_operator_run(const NineToothedOperator *op,
                                                           NineToothedStream stream,
                                                           const void *const *arguments,
                                                           const int *keys);

/* <op>_run_in and <op>_workspace_size. */
NINETOOTHED_API NineToothedResult ninetoothed_operator_run_in(const NineToothedOperator *op,
                                                              NineToothedStream stream,
                                                              void *workspace, size_t bytes,
                                                              const void *const *arguments,
                                                              const int *keys);
NINETOOTHED_API NineToothedResult ninetoothed_operator_workspace_size(const NineToothedOperator *op,
                                                                      size_t *bytes,
                                                                      const void *const *arguments,
                                                                      const int *keys);

/* launch_<op> and launch_<op>_cpu. */
NINETOOTHED_API NineToothedResult
ninetoothed_operator_launch(const NineToothedOperator *op, int32_t device, NineToothedStream stream,
                            const NineToothedTensor *const *tensors, const int *keys);

/* <op>_preload. */
NINETOOTHED_API NineToothedResult ninetoothed_operator_preload(const NineToothedOperator *op,
                                                               NineToothedStream stream);

/* Frees the state, which no call may be using. GPU code stays loaded, since a graph may hold it. */
NINETOOTHED_API void ninetoothed_operator_release(const NineToothedOperator *op);

NINETOOTHED_API NineToothedResult ninetoothed_gpu_properties(int32_t device_index,
                                                             NineToothedGpuProperties *properties);

#ifdef __cplusplus
}
#endif

#endif

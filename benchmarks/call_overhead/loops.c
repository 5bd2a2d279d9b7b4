/* The calls from C. Each function makes `calls` of them, and returns nonzero if any fails. */
#include "add.h"
#include "steps.h"

#include <stddef.h>

/* Three float32 matrices of one shape. */
typedef struct {
    void *data[3];
    int64_t shape[2], strides[2];
    int32_t device;
    NineToothedStream stream;
} Operands;

/* The leading members of CUDA_KERNEL_NODE_PARAMS. */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_memory;
    void **parameters;
} Launch;

typedef int LaunchKernel(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                         unsigned, void *, void **, void **);

static void describe(const Operands *operands, NineToothedArray *arrays) {
    for (int index = 0; index < 3; ++index) {
        arrays[index] = (NineToothedArray){operands->data[index],
                                           operands->device,
                                           NINETOOTHED_FLOAT32,
                                           2,
                                           operands->shape,
                                           operands->strides,
                                           0};
    }
}

int loop_steps(int calls, const Operands *operands, int steps, int through_scratch) {
    NineToothedArray arrays[3];
    describe(operands, arrays);
    int failed = 0;
    while (calls-- > 0) {
        failed |=
            steps_run(operands->stream, &arrays[0], &arrays[1], &arrays[2], steps, through_scratch);
    }
    return failed;
}

int loop_run(int calls, Operands *operands) {
    NineToothedArray arrays[3];
    describe(operands, arrays);
    int failed = 0;
    while (calls-- > 0) {
        failed |= add_run(operands->stream, &arrays[0], &arrays[1], &arrays[2]);
    }
    return failed;
}

/* No shape recurs soon enough to be remembered. The operands have room for 1024 elements. */
int loop_new_shapes(int calls, const Operands *operands) {
    static int64_t count = 0;
    Operands changed = *operands;
    int failed = 0;
    while (calls-- > 0) {
        changed.shape[0] = 1;
        changed.shape[1] = changed.strides[0] = 64 + count++ % 960;
        failed |= loop_run(1, &changed);
    }
    return failed;
}

int loop_launch(int calls, Operands *operands) {
    NineToothedTensor tensors[3];
    for (int index = 0; index < 3; ++index) {
        tensors[index] = (NineToothedTensor){operands->data[index], (uint64_t *)operands->shape,
                                             operands->strides};
    }
    int failed = 0;
    while (calls-- > 0) {
        failed |= (operands->device == NINETOOTHED_CUDA ? launch_add : launch_add_cpu)(
            operands->stream, tensors[0], tensors[1], tensors[2], 2, NINETOOTHED_FLOAT32);
    }
    return failed;
}

int loop_driver(int calls, Operands *operands, LaunchKernel *launch_kernel, const Launch *launch) {
    int failed = 0;
    while (calls-- > 0) {
        failed |= launch_kernel(launch->function, launch->grid[0], launch->grid[1], launch->grid[2],
                                launch->block[0], launch->block[1], launch->block[2],
                                launch->shared_memory, operands->stream, launch->parameters, NULL);
    }
    return failed;
}

#include "activate.h"

#include <stdio.h>

static void show(const char *label, NineToothedResult result, const float *values) {
    if (result != NINETOOTHED_SUCCESS) {
        printf("%d: %s\n", result, ninetoothed_last_error());
        return;
    }
    printf("%s:", label);
    for (int index = 0; index < 6; ++index) {
        printf(" %g", values[index]);
    }
    printf("\n");
}

static NineToothedArray array(float *data, int ndim, const int64_t *shape) {
    const NineToothedArray made = {data, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, ndim, shape, 0, 0};
    return made;
}

int main(void) {
    float matrix[] = {0, 1, 2, 3, 4, 5}, row[] = {10, 20, 30}, result[6];
    const int64_t shape[] = {2, 3};
    const NineToothedArray x = array(matrix, 2, shape), out = array(result, 2, shape);
    NineToothedArray bias = array(row, 1, shape + 1);
    show("run", activate_run(NULL, &x, &bias, 2, &out), result);

    uint64_t sizes[] = {2, 3}, row_sizes[] = {1, 3};
    int64_t strides[] = {3, 1};
    double one = 1;
    const NineToothedTensor tensors[] = {{matrix, sizes, strides},
                                         {row, row_sizes, strides},
                                         {&one, 0, 0},
                                         {result, sizes, strides}};
    show("launch", launch_activate_2_fp32_cpu(NULL, tensors[0], tensors[1], tensors[2], tensors[3]),
         result);

    /* Add its own first row to the matrix. */
    bias.data = matrix;
    show("overlap", activate_run(NULL, &x, &bias, 1, &x), matrix);

    bias.shape = shape;
    show("refused", activate_run(NULL, &x, &bias, 1, &out), result);
    return 0;
}

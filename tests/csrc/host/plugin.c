/* Each function doubles `count` floats, and says whether the result was right. */
#include "scale.h"

#include <stdlib.h>

static int doubles(int64_t count, int with_operator) {
    float *values = malloc(sizeof(float) * count);
    const int64_t shape[] = {1, 1, count};
    const NineToothedArray x = {values, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 3, shape, NULL, 0};
    for (int64_t index = 0; index < count; ++index) {
        values[index] = (float)index;
    }
    int right = (with_operator ? scale_run(NULL, &x, 2, &x)
                               : ninetoothed_binary(NINETOOTHED_OP_ADD, &x, &x, &x, NULL)) ==
                NINETOOTHED_SUCCESS;
    for (int64_t index = 0; index < count; ++index) {
        right &= values[index] == (float)(2 * index);
    }
    free(values);
    return right;
}

int double_with_binary(int64_t count) {
    return doubles(count, 0);
}

int double_with_operator(int64_t count) {
    return doubles(count, 1);
}

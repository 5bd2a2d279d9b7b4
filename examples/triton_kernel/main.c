/* Calls a Triton kernel from C, on the CPU. With arrays in GPU memory, the call is the same. */
#include <scale_rows.h>
#include <stdio.h>

static NineToothedArray array(float *data, int ndim, const int64_t *shape) {
    const NineToothedArray made = {data, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, ndim, shape, NULL,
                                   0};
    return made;
}

int main(void) {
    float values[] = {1, 2, 3, 4, 5, 6}, factors[] = {1, -2}, results[6];
    const int64_t shape[] = {2, 3}, column_major[] = {1, 2};
    NineToothedArray x = array(values, 2, shape);
    const NineToothedArray scales = array(factors, 1, shape), out = array(results, 2, shape);

    if (scale_rows_run(NULL, &x, &scales, 0.5, &out) != NINETOOTHED_SUCCESS) {
        fprintf(stderr, "%s\n", ninetoothed_last_error());
        return 1;
    }
    for (int index = 0; index < 6; ++index) {
        printf("%g%c", results[index], index < 5 ? ' ' : '\n');
    }

    /* The kernel has no parameter for the stride of a column, so this call is refused. */
    x.strides = column_major;
    const NineToothedResult result = scale_rows_run(NULL, &x, &scales, 0.5, &out);
    printf("%s: %s\n", ninetoothed_result_name(result), ninetoothed_last_error());
    return 0;
}

#include "accumulate.h"

#include <stdio.h>

int main(void) {
    float x[] = {1, 2, 3}, total[] = {10, 20, 30};
    const int64_t shape[] = {3};
    const NineToothedArray input = {x, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, shape, NULL, 0};
    NineToothedArray output = input;
    output.data = total;
    const NineToothedResult result = accumulate_run(NULL, &input, 2, &output);
    printf("%g %g %g\n", total[0], total[1], total[2]);
    return result;
}

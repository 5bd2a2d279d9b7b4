#include <stdio.h>

#include "scale.h"

int main(void) {
    float x = 10, out = -1;
    int64_t size = 1;
    NineToothedArray input = {&x, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, &size, NULL, 0};
    NineToothedArray output = {&out, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, &size, NULL, 0};
    NineToothedResult result = scale_run(NULL, &input, &output);
    printf("%g%s", out, result ? ninetoothed_last_error() : "");
    return result;
}

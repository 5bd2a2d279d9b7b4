#include <stdio.h>

#include "awkward.h"
#include "loose.h"
#include "strict.h"

static float out[3];

static void show(const char *name, NineToothedResult result) {
    printf("%s: %d, %g %g %g\n", name, result, out[0], out[1], out[2]);
    out[0] = out[1] = out[2] = -1;
}

int main(void) {
    float x[3] = {1, 2, 3};
    double ten = 10;
    int64_t three = 3, two = 2, stride = 1;
    uint64_t size = 3;
    NineToothedArray input = {x, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, &three, NULL, 0};
    NineToothedArray output = {out, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, &three, NULL, 0};
    NineToothedArray shorter = {out, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, &two, NULL, 0};
    NineToothedTensor a = {x, &size, &stride}, b = {&ten, NULL, NULL}, c = {out, &size, &stride};

    show("run", awkward_run(NULL, &input, 10, &output, AWKWARD_MODE_SUBTRACT));
    show("infini key", launch_awkward_cpu(NULL, a, b, c, 13, AWKWARD_MODE_ADD, 2));
    show("our key", launch_awkward_cpu(NULL, a, b, c, NINETOOTHED_FLOAT32, AWKWARD_MODE_ADD, 2));
    show("named", launch_awkward_fp32_add_2_cpu(NULL, a, b, c));
    show("strict", strict_run(NULL, &input, &output));
    show("strict, unequal", strict_run(NULL, &input, &shorter));
    show("loose, unequal", loose_run(NULL, &input, &shorter));
    show("preload", strict_preload(NULL));
    return 0;
}

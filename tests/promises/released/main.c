/* With an argument, it calls the GPU's code on made-up addresses, for a stand-in driver. */
#include "accumulate.h"
#include "half_matmul.h"

#include <stdio.h>

static int on_the_gpu(void) {
    const int64_t shape[] = {1024, 1024};
    NineToothedArray a = {
        (void *)0x1000000, NINETOOTHED_CUDA, NINETOOTHED_FLOAT16, 2, shape, NULL, 0};
    NineToothedArray b = a, c = a;
    b.data = (void *)0x2000000;
    c.data = (void *)0x3000000;
    return half_matmul_preload(NULL) || half_matmul_run(NULL, &a, &b, &c);
}

static int on_the_cpu(void) {
    float x[] = {1, 2, 3}, total[] = {10, 20, 30};
    const int64_t shape[] = {3};
    const NineToothedArray input = {x, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, shape, NULL, 0};
    NineToothedArray output = input;
    output.data = total;

    uint64_t size = 3;
    int64_t stride = 1;
    double alpha = 100;
    const NineToothedTensor from = {x, &size, &stride}, to = {total, &size, &stride};
    const NineToothedTensor factor = {&alpha, NULL, NULL};

    if (accumulate_run(NULL, &input, 2, &output) ||
        launch_accumulate_cpu(NULL, from, factor, to, NINETOOTHED_FLOAT32) ||
        ninetoothed_binary(NINETOOTHED_OP_SUB, &output, &output, &input, NULL)) {
        return 1;
    }
    printf("%g %g %g\n", total[0], total[1], total[2]);
    return 0;
}

int main(int count, char **words) {
    if (count > 1 ? on_the_gpu() : on_the_cpu()) {
        printf("%s: %s\n", words[0], ninetoothed_last_error());
        return 1;
    }
}

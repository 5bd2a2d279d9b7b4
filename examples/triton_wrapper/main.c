/* Calls a Triton wrapper from C, on the CPU. With arrays in GPU memory, the calls are the same. */
#include <softmax.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONG_ROW = 5000 };

static NineToothedArray matrix(float *data, const int64_t *shape) {
    const NineToothedArray made = {data, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 2, shape, NULL, 0};
    return made;
}

static void require(NineToothedResult result) {
    if (result != NINETOOTHED_SUCCESS) {
        fprintf(stderr, "%s\n", ninetoothed_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    static float values[LONG_ROW] = {2, 4, 6}, shares[LONG_ROW];
    int64_t shape[] = {1, 3};
    /* What the wrapper returns is one more argument. */
    const NineToothedArray x = matrix(values, shape), out = matrix(shares, shape);

    require(softmax_run(NULL, &x, 2.0, &out));
    printf("A short row: %.3f %.3f %.3f\n", shares[0], shares[1], shares[2]);

    /* A long row takes two launches, and scratch memory between them, which the call finds. */
    shape[1] = LONG_ROW;
    require(softmax_run(NULL, &x, 0.5, &out));
    printf("A long row: %.3f %.3f %.3f ...\n", shares[0], shares[1], shares[2]);

    /* An engine that manages its own memory can provide it instead. */
    size_t bytes;
    require(softmax_workspace_size(&bytes, &x, 1.0, &out));
    void *workspace = malloc(bytes);
    require(softmax_run_in(NULL, workspace, bytes, &x, 1.0, &out));
    free(workspace);
    printf("In a workspace: %.3f %.3f %.3f ...\n", shares[0], shares[1], shares[2]);
    return 0;
}

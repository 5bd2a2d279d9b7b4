/* Computes relu(lerp(start, end, 0.25)) on the CPU, and on the GPU if there is one. */
#include <dlfcn.h>
#include <lerp.h>
#include <relu.h>
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 4 };

typedef struct {
    float start[LENGTH], end[LENGTH], out[LENGTH];
} Values;

static const Values inputs = {{-8, -4, 0, 4}, {0, 20, 8, 0}, {0}};

static void require(int error, const char *reason) {
    if (error) {
        fprintf(stderr, "Error %d: %s\n", error, reason);
        exit(EXIT_FAILURE);
    }
}

static void blend(int device, Values *values) {
    const int64_t shape[] = {LENGTH};
    const NineToothedArray start = {values->start, device, NINETOOTHED_FLOAT32, 1, shape, NULL, 0};
    NineToothedArray end = start, out = start;
    end.data = values->end;
    out.data = values->out;

    NineToothedResult result = lerp_run(NULL, &start, &end, 0.25, &out);
    if (result == NINETOOTHED_SUCCESS) {
        result = relu_run(NULL, &out, &out);
    }
    require(result, ninetoothed_last_error());
}

static void show(const char *device, const float *out) {
    printf("%s: %g %g %g %g\n", device, out[0], out[1], out[2], out[3]);
}

/* A program that has the CUDA toolkit would call cudaMalloc and cudaMemcpy instead. */
static void blend_on_gpu(void *driver) {
    int (*initialize)(unsigned), (*retain_context)(void **, int), (*set_context)(void *);
    int (*allocate)(Values **, size_t), (*copy)(Values *, const Values *, size_t);
    *(void **)&initialize = dlsym(driver, "cuInit");
    *(void **)&retain_context = dlsym(driver, "cuDevicePrimaryCtxRetain");
    *(void **)&set_context = dlsym(driver, "cuCtxSetCurrent");
    *(void **)&allocate = dlsym(driver, "cuMemAlloc_v2");
    *(void **)&copy = dlsym(driver, "cuMemcpy");

    void *context;
    Values *on_gpu, results;
    if (initialize(0) != 0) {
        return;
    }
    require(retain_context(&context, 0) || set_context(context), "the GPU cannot be opened");
    require(allocate(&on_gpu, sizeof inputs), "the GPU has no memory to spare");
    require(copy(on_gpu, &inputs, sizeof inputs), "the inputs cannot be copied");
    blend(NINETOOTHED_CUDA, on_gpu);
    require(copy(&results, on_gpu, sizeof results), "the results cannot be copied");
    show("cuda", results.out);
}

int main(void) {
    Values values = inputs;
    blend(NINETOOTHED_CPU, &values);
    show("cpu", values.out);

    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver) {
        blend_on_gpu(driver);
    }
    return EXIT_SUCCESS;
}

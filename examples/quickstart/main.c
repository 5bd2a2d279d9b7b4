/* Calls three generated kernels and a broadcasting add, checks each result, and times it. */
#define _POSIX_C_SOURCE 199309L

#include <math.h>
#include <ninetoothed.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "device.h"
#include "matmul.h"
#include "softmax.h"
#include "swiglu.h"

/* A float32 matrix on one device, with a copy on the host to check against. */
typedef struct {
    int64_t shape[2];
    float *host;
    NineToothedArray array;
} Matrix;

typedef struct {
    const char *name;
    int64_t shapes[3][2]; /* of a, b and out */
    NineToothedResult (*run)(const NineToothedArray *a, const NineToothedArray *b,
                             const NineToothedArray *out);
    double (*expected)(const Matrix *a, const Matrix *b, int64_t row, int64_t column);
    double tolerance;
    double operations; /* 0 for a kernel that is bound by memory */
} Example;

/* The calls. Device, rank and dtype come from the arrays; NULL is the default stream. */

static NineToothedResult run_swiglu(const NineToothedArray *gate, const NineToothedArray *up,
                                    const NineToothedArray *out) {
    return swiglu_run(NULL, gate, up, out);
}

static NineToothedResult run_softmax(const NineToothedArray *x, const NineToothedArray *unused,
                                     const NineToothedArray *out) {
    (void)unused;
    return softmax_run(NULL, x, out);
}

static NineToothedResult run_matmul(const NineToothedArray *a, const NineToothedArray *b,
                                    const NineToothedArray *out) {
    return matmul_run(NULL, a, b, out);
}

static NineToothedResult run_add(const NineToothedArray *a, const NineToothedArray *row,
                                 const NineToothedArray *out) {
    return ninetoothed_binary(NINETOOTHED_OP_ADD, out, a, row, NULL);
}

/* The same in plain C, one element at a time. */

static double at(const Matrix *matrix, int64_t row, int64_t column) {
    return matrix->host[row * matrix->shape[1] + column];
}

static double plain_swiglu(const Matrix *gate, const Matrix *up, int64_t row, int64_t column) {
    return at(gate, row, column) / (1 + exp(-at(gate, row, column))) * at(up, row, column);
}

static double plain_softmax(const Matrix *x, const Matrix *unused, int64_t row, int64_t column) {
    double total = 0;
    (void)unused;
    for (int64_t k = 0; k < x->shape[1]; ++k) {
        total += exp(at(x, row, k));
    }
    return exp(at(x, row, column)) / total;
}

static double plain_matmul(const Matrix *a, const Matrix *b, int64_t row, int64_t column) {
    double total = 0;
    for (int64_t k = 0; k < a->shape[1]; ++k) {
        total += at(a, row, k) * at(b, k, column);
    }
    return total;
}

static double plain_add(const Matrix *a, const Matrix *b, int64_t row, int64_t column) {
    return at(a, row, column) + at(b, 0, column);
}

static const Example examples[] = {
    {"swiglu", {{4096, 2048}, {4096, 2048}, {4096, 2048}}, run_swiglu, plain_swiglu, 1e-5, 0},
    {"softmax", {{8192, 1000}, {0, 0}, {8192, 1000}}, run_softmax, plain_softmax, 1e-7, 0},
    /* A GPU multiplies float32 as TF32, which keeps 10 bits. */
    {"matmul", {{1024, 1024}, {1024, 1024}, {1024, 1024}}, run_matmul, plain_matmul, 0.1, 0x1p31},
    {"add a row", {{4096, 2048}, {1, 2048}, {4096, 2048}}, run_add, plain_add, 1e-6, 0},
};

static size_t size_of(const Matrix *matrix) {
    return (size_t)(matrix->shape[0] * matrix->shape[1]) * sizeof(float);
}

static void create(Matrix *matrix, int device, const int64_t *shape, int is_output) {
    *matrix = (Matrix){.shape = {shape[0], shape[1]}};
    if (size_of(matrix) == 0) {
        return;
    }
    matrix->host = device_allocate(NINETOOTHED_CPU, size_of(matrix));
    for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
        matrix->host[i] = is_output ? NAN : 2 * ((float)rand() / (float)RAND_MAX) - 1;
    }
    matrix->array = (NineToothedArray){.data = device_allocate(device, size_of(matrix)),
                                       .device = device,
                                       .dtype = NINETOOTHED_FLOAT32,
                                       .ndim = 2,
                                       .shape = matrix->shape};
    device_copy(device, matrix->array.data, matrix->host, size_of(matrix));
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Every element must have been written, and two in each row are compared with plain C. */
static int is_right(const Example *example, const Matrix *a, const Matrix *b, const Matrix *out) {
    for (int64_t row = 0; row < out->shape[0]; ++row) {
        int64_t last = out->shape[1] - 1;
        for (int64_t column = 0; column <= last; ++column) {
            double value = at(out, row, column);
            int sampled = column == row % last || column == last;
            double expected = sampled ? example->expected(a, b, row, column) : value;
            if (!(fabs(value - expected) <= example->tolerance)) {
                return 0;
            }
        }
    }
    return 1;
}

static int try_example(const Example *example, int device) {
    Matrix matrices[3];
    Matrix *a = &matrices[0], *b = &matrices[1], *out = &matrices[2];
    for (int i = 0; i < 3; ++i) {
        create(&matrices[i], device, example->shapes[i], i == 2);
    }

    /* The first call loads the code, and is left out of the time. */
    int calls = device == NINETOOTHED_CUDA ? 100 : 5;
    NineToothedResult result = example->run(&a->array, &b->array, &out->array);
    device_wait(device);
    double start = now();
    for (int call = 0; call < calls && result == NINETOOTHED_SUCCESS; ++call) {
        result = example->run(&a->array, &b->array, &out->array);
    }
    device_wait(device);
    double seconds = (now() - start) / calls;

    device_copy(device, out->host, out->array.data, size_of(out));
    int right = result == NINETOOTHED_SUCCESS && is_right(example, a, b, out);
    printf("  %-10s %4d x %4d  ", example->name, (int)out->shape[0], (int)out->shape[1]);
    if (result != NINETOOTHED_SUCCESS) {
        printf("%s: %s\n", ninetoothed_result_name(result), ninetoothed_last_error());
    } else {
        double bytes = (double)(size_of(a) + size_of(b) + size_of(out));
        printf("%s %8.3f ms %8.1f %s\n", right ? "correct" : "WRONG  ", 1e3 * seconds,
               1e-9 * (example->operations ? example->operations : bytes) / seconds,
               example->operations ? "GFLOP/s" : "GB/s");
    }

    for (int i = 0; i < 3; ++i) {
        device_free(NINETOOTHED_CPU, matrices[i].host);
        device_free(device, matrices[i].array.data);
    }
    return right;
}

static int try_device(int device, const char *name) {
    int right = 1;
    printf("%s\n", name);
    for (size_t i = 0; i < sizeof examples / sizeof *examples; ++i) {
        right &= try_example(&examples[i], device);
    }
    return right;
}

int main(void) {
    int right = try_device(NINETOOTHED_CPU, "CPU");
    const char *gpu = open_gpu();
    if (gpu) {
        right &= try_device(NINETOOTHED_CUDA, gpu);
    } else {
        printf("No GPU was found. This same program uses one where there is one.\n");
    }
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}

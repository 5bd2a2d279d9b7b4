/* The NineToothed runtime: arrays, results and broadcasting binary operators. C99 and C++17.
 *
 * No call prints, aborts, exits or throws, and a call that fails writes no output. */
#ifndef NINETOOTHED_H
#define NINETOOTHED_H

#include <stdint.h>

/* Define it as empty to keep a statically linked runtime out of your library's exports. */
#ifndef NINETOOTHED_API
#define NINETOOTHED_API __attribute__((visibility("default")))
#endif

#define NINETOOTHED_MAX_NDIM 16

/* Keys for grid parameters that are booleans or none. */
#define NINETOOTHED_TRUE 1
#define NINETOOTHED_FALSE 0
#define NINETOOTHED_NONE 0

#ifdef __cplusplus
extern "C" {
#endif

typedef int NineToothedResult;

/* The numbers are those of InfiniCore's infiniStatus_t. */
enum {
    NINETOOTHED_SUCCESS = 0,
    NINETOOTHED_INTERNAL_ERROR = 1,
    NINETOOTHED_NOT_IMPLEMENTED = 2,
    NINETOOTHED_BAD_PARAM = 3,
    NINETOOTHED_NULL_POINTER = 4,
    NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED = 5,
    NINETOOTHED_DEVICE_NOT_FOUND = 6,
    NINETOOTHED_DEVICE_NOT_INITIALIZED = 7,
    NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED = 8,
    NINETOOTHED_BAD_TENSOR_DTYPE = 10,
    NINETOOTHED_BAD_TENSOR_SHAPE = 11,
    NINETOOTHED_BAD_TENSOR_STRIDES = 12,
    NINETOOTHED_INSUFFICIENT_WORKSPACE = 13
};

enum { NINETOOTHED_CPU = 0, NINETOOTHED_CUDA = 1 };

typedef enum NineToothedDataType {
    NINETOOTHED_INT8 = 0,
    NINETOOTHED_INT16 = 1,
    NINETOOTHED_INT32 = 2,
    NINETOOTHED_INT64 = 3,
    NINETOOTHED_UINT8 = 4,
    NINETOOTHED_UINT16 = 5,
    NINETOOTHED_UINT32 = 6,
    NINETOOTHED_UINT64 = 7,
    NINETOOTHED_FLOAT16 = 8,
    NINETOOTHED_BFLOAT16 = 9,
    NINETOOTHED_FLOAT32 = 10,
    NINETOOTHED_FLOAT64 = 11,
    NINETOOTHED_BOOL = 12,
    /* For kernels only: the binary operators refuse these two. */
    NINETOOTHED_FLOAT8_E5M2 = 13,
    NINETOOTHED_FLOAT8_E4M3 = 14
} NineToothedDataType;

/* A CUDA stream. It is ignored on the CPU. */
typedef void *NineToothedStream;

/* An argument of launch_<op>. For a scalar, `data` points to host memory and the rest is unused. */
typedef struct {
    void *data;
    uint64_t *shape;
    int64_t *strides; /* in elements */
} NineToothedTensor;

/* An argument of <op>_run and of the binary operators. */
typedef struct {
    void *data;     /* the element at index 0, ..., 0 */
    int32_t device; /* NINETOOTHED_CPU or NINETOOTHED_CUDA */
    int32_t dtype;  /* a NineToothedDataType */
    int32_t ndim;   /* 0 to NINETOOTHED_MAX_NDIM */
    const int64_t *shape;
    const int64_t *strides; /* in elements, of any sign; NULL means row-major */
    int32_t device_index;   /* which GPU; 0 on the CPU */
} NineToothedArray;

/* This thread's last failure, in words. The text lasts until the thread's next failure. */
NINETOOTHED_API const char *ninetoothed_last_error(void);

/* The name of a result, such as "NINETOOTHED_BAD_TENSOR_SHAPE". */
NINETOOTHED_API const char *ninetoothed_result_name(NineToothedResult result);

/* Views a DLTensor as an array, which borrows the tensor's data, shape and strides. */
NINETOOTHED_API NineToothedResult ninetoothed_array_from_dlpack(const void *dl_tensor,
                                                                NineToothedArray *array);

/* The instruction set that CPU code uses: "baseline", "avx2" or "avx512". It is the host's best,
 * unless the environment variable NINETOOTHED_CPU_LEVEL names a lower one. With "avx512", kernels
 * also use the host's VNNI and BF16 instructions, unless the variable names that level. */
NINETOOTHED_API const char *ninetoothed_cpu_level(void);

/* The binary operators, each beside the NumPy function that it follows. */
typedef enum NineToothedBinaryOp
#ifdef __cplusplus
    : int
#endif
{ NINETOOTHED_OP_ADD = 0,       /* add */
  NINETOOTHED_OP_SUB = 1,       /* subtract */
  NINETOOTHED_OP_MUL = 2,       /* multiply */
  NINETOOTHED_OP_DIV = 3,       /* divide */
  NINETOOTHED_OP_FLOOR_DIV = 4, /* floor_divide */
  NINETOOTHED_OP_MOD = 5,       /* remainder */
  NINETOOTHED_OP_POW = 6,       /* power */
  NINETOOTHED_OP_MAX = 7,       /* maximum */
  NINETOOTHED_OP_MIN = 8,       /* minimum */
  NINETOOTHED_OP_ATAN2 = 9,     /* arctan2 */
  NINETOOTHED_OP_EQ = 10,       /* equal */
  NINETOOTHED_OP_NE = 11,       /* not_equal */
  NINETOOTHED_OP_LT = 12,       /* less */
  NINETOOTHED_OP_LE = 13,       /* less_equal */
  NINETOOTHED_OP_GT = 14,       /* greater */
  NINETOOTHED_OP_GE = 15,       /* greater_equal */
  NINETOOTHED_OP_AND = 16,      /* bitwise_and */
  NINETOOTHED_OP_OR = 17,       /* bitwise_or */
  NINETOOTHED_OP_XOR = 18,      /* bitwise_xor */
  NINETOOTHED_OP_SHL = 19,      /* left_shift */
  NINETOOTHED_OP_SHR = 20       /* right_shift */
} NineToothedBinaryOp;

/* A plan for one operator on fixed shapes, strides and dtypes. It never changes once made. */
typedef struct NineToothedBinary NineToothedBinary;

/* A plan's view of its arrays, on the caller's axes. The plan owns it. */
typedef struct {
    int64_t c_data_size;                        /* elements in c */
    int32_t ndim;                               /* c's rank, and the length of each array below */
    int32_t contiguous;                         /* all three are row-major, and of one shape */
    int32_t broadcasted;                        /* a or b is stretched */
    const int64_t *c_shape, *a_shape, *b_shape; /* a and b padded on the left with 1 */
    const int64_t *c_strides, *a_strides, *b_strides; /* 0 where stretched */
} NineToothedBinaryInfo;

/* c = a op b, with a and b broadcast to c. The three may differ in dtype, and may overlap: the
 * result is as if a and b were read before c is written. */
NINETOOTHED_API NineToothedResult ninetoothed_binary(NineToothedBinaryOp op,
                                                     const NineToothedArray *c,
                                                     const NineToothedArray *a,
                                                     const NineToothedArray *b,
                                                     NineToothedStream stream);

/* Plans c = a op b. The arrays' `data` is ignored, and nothing of theirs is borrowed. On failure,
 * `*plan` is NULL. */
NINETOOTHED_API NineToothedResult ninetoothed_binary_create(NineToothedBinary **plan,
                                                            NineToothedBinaryOp op,
                                                            const NineToothedArray *c,
                                                            const NineToothedArray *a,
                                                            const NineToothedArray *b);

/* Runs a plan. Any number of threads may share one. */
NINETOOTHED_API NineToothedResult ninetoothed_binary_calculate(const NineToothedBinary *plan,
                                                               void *c, const void *a,
                                                               const void *b,
                                                               NineToothedStream stream);

/* NULL if `plan` is. */
NINETOOTHED_API const NineToothedBinaryInfo *ninetoothed_binary_info(const NineToothedBinary *plan);

/* `plan` may be NULL. */
NINETOOTHED_API void ninetoothed_binary_destroy(NineToothedBinary *plan);

#ifdef __cplusplus
}
#endif

#endif

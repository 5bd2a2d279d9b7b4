// Programs that are already built hold these numbers, layouts and signatures. Add to this file, but
// change a line only together with the soname.
#include <ninetoothed/detail/binary_abi.hpp>
#include <ninetoothed/operator.h>

#include <cstddef>
#include <initializer_list>
#include <type_traits>

namespace {

constexpr bool count_from(int next, std::initializer_list<int> numbers) {
    for (const int number : numbers) {
        if (number != next++) {
            return false;
        }
    }
    return true;
}

static_assert(count_from(0, {NINETOOTHED_SUCCESS, NINETOOTHED_INTERNAL_ERROR,
                             NINETOOTHED_NOT_IMPLEMENTED, NINETOOTHED_BAD_PARAM,
                             NINETOOTHED_NULL_POINTER, NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED,
                             NINETOOTHED_DEVICE_NOT_FOUND, NINETOOTHED_DEVICE_NOT_INITIALIZED,
                             NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED}));
static_assert(count_from(10, {NINETOOTHED_BAD_TENSOR_DTYPE, NINETOOTHED_BAD_TENSOR_SHAPE,
                              NINETOOTHED_BAD_TENSOR_STRIDES, NINETOOTHED_INSUFFICIENT_WORKSPACE}));
static_assert(count_from(0, {NINETOOTHED_INT8, NINETOOTHED_INT16, NINETOOTHED_INT32,
                             NINETOOTHED_INT64, NINETOOTHED_UINT8, NINETOOTHED_UINT16,
                             NINETOOTHED_UINT32, NINETOOTHED_UINT64, NINETOOTHED_FLOAT16,
                             NINETOOTHED_BFLOAT16, NINETOOTHED_FLOAT32, NINETOOTHED_FLOAT64,
                             NINETOOTHED_BOOL, NINETOOTHED_FLOAT8_E5M2, NINETOOTHED_FLOAT8_E4M3}));
static_assert(count_from(0, {NINETOOTHED_OP_ADD, NINETOOTHED_OP_SUB, NINETOOTHED_OP_MUL,
                             NINETOOTHED_OP_DIV, NINETOOTHED_OP_FLOOR_DIV, NINETOOTHED_OP_MOD,
                             NINETOOTHED_OP_POW, NINETOOTHED_OP_MAX, NINETOOTHED_OP_MIN,
                             NINETOOTHED_OP_ATAN2}));
static_assert(count_from(10, {NINETOOTHED_OP_EQ, NINETOOTHED_OP_NE, NINETOOTHED_OP_LT,
                              NINETOOTHED_OP_LE, NINETOOTHED_OP_GT, NINETOOTHED_OP_GE}));
static_assert(count_from(16, {NINETOOTHED_OP_AND, NINETOOTHED_OP_OR, NINETOOTHED_OP_XOR,
                              NINETOOTHED_OP_SHL, NINETOOTHED_OP_SHR}));
static_assert(count_from(0, {NINETOOTHED_CPU, NINETOOTHED_CUDA}));
static_assert(count_from(0, {NINETOOTHED_IMAGE_CUBIN, NINETOOTHED_IMAGE_PTX,
                             NINETOOTHED_IMAGE_SCRATCH}));
static_assert(count_from(0, {NINETOOTHED_FALSE, NINETOOTHED_TRUE}) && NINETOOTHED_NONE == 0);
static_assert(NINETOOTHED_MAX_NDIM == 16 && NINETOOTHED_CPU_SCRATCH_ALIGNMENT == 64);
static_assert(sizeof(NineToothedBinaryOp) == 4 && ninetoothed::detail::block_bytes == 64);

#define MEMBER(Struct, offset, member, ...)                                                        \
    static_assert(offsetof(Struct, member) == offset &&                                            \
                  std::is_same_v<decltype(Struct::member), __VA_ARGS__>)

static_assert(sizeof(NineToothedTensor) == 24);
MEMBER(NineToothedTensor, 0, data, void *);
MEMBER(NineToothedTensor, 8, shape, uint64_t *);
MEMBER(NineToothedTensor, 16, strides, int64_t *);

static_assert(sizeof(NineToothedArray) == 48);
MEMBER(NineToothedArray, 0, data, void *);
MEMBER(NineToothedArray, 8, device, int32_t);
MEMBER(NineToothedArray, 12, dtype, int32_t);
MEMBER(NineToothedArray, 16, ndim, int32_t);
MEMBER(NineToothedArray, 24, shape, const int64_t *);
MEMBER(NineToothedArray, 32, strides, const int64_t *);
MEMBER(NineToothedArray, 40, device_index, int32_t);

static_assert(sizeof(NineToothedBinaryInfo) == 72);
MEMBER(NineToothedBinaryInfo, 0, c_data_size, int64_t);
MEMBER(NineToothedBinaryInfo, 8, ndim, int32_t);
MEMBER(NineToothedBinaryInfo, 12, contiguous, int32_t);
MEMBER(NineToothedBinaryInfo, 16, broadcasted, int32_t);
MEMBER(NineToothedBinaryInfo, 24, c_shape, const int64_t *);
MEMBER(NineToothedBinaryInfo, 32, a_shape, const int64_t *);
MEMBER(NineToothedBinaryInfo, 40, b_shape, const int64_t *);
MEMBER(NineToothedBinaryInfo, 48, c_strides, const int64_t *);
MEMBER(NineToothedBinaryInfo, 56, a_strides, const int64_t *);
MEMBER(NineToothedBinaryInfo, 64, b_strides, const int64_t *);

static_assert(sizeof(NineToothedImage) == 40);
MEMBER(NineToothedImage, 0, data, const void *);
MEMBER(NineToothedImage, 8, size, uint64_t);
MEMBER(NineToothedImage, 16, entry, const char *);
MEMBER(NineToothedImage, 24, kind, int32_t);
MEMBER(NineToothedImage, 28, architecture, int32_t);
MEMBER(NineToothedImage, 32, threads, int32_t);
MEMBER(NineToothedImage, 36, shared_memory, int32_t);

static_assert(sizeof(NineToothedCpuKernel) == 24);
MEMBER(NineToothedCpuKernel, 0, run,
       void (*)(const uint64_t *, const int64_t *, int64_t, int64_t, void *));
MEMBER(NineToothedCpuKernel, 8, scratch_size, uint64_t);
MEMBER(NineToothedCpuKernel, 16, program_cost, uint64_t);

static_assert(sizeof(NineToothedKernelCode) == 24);
MEMBER(NineToothedKernelCode, 0, images, const NineToothedImage *);
MEMBER(NineToothedKernelCode, 8, levels, const NineToothedCpuKernel *const *);
MEMBER(NineToothedKernelCode, 16, image_count, int32_t);
MEMBER(NineToothedKernelCode, 20, level_count, int32_t);

// It alone may grow, along with its version.
static_assert(sizeof(NineToothedOperator) == 48 && NINETOOTHED_OPERATOR_ABI_VERSION == 1);
MEMBER(NineToothedOperator, 0, abi_version, int32_t);
MEMBER(NineToothedOperator, 4, kernel_count, int32_t);
MEMBER(NineToothedOperator, 8, record, const char *);
MEMBER(NineToothedOperator, 16, kernels, const NineToothedKernelCode *);
MEMBER(NineToothedOperator, 24, state, void **);
MEMBER(NineToothedOperator, 32, compile,
       int (*)(void *, int32_t, int32_t, NineToothedKernelCode *));
MEMBER(NineToothedOperator, 40, context, void *);

static_assert(sizeof(NineToothedGpuProperties) == 12);
MEMBER(NineToothedGpuProperties, 0, architecture, int32_t);
MEMBER(NineToothedGpuProperties, 4, multiprocessors, int32_t);
MEMBER(NineToothedGpuProperties, 8, shared_memory, int32_t);

// <ninetoothed/binary.hpp> compiles these into its users.
using namespace ninetoothed::detail;

static_assert(sizeof(LoopInput) == 16 && sizeof(LoopOptions) == 48 && sizeof(CustomOperator) == 48);
MEMBER(LoopInput, 0, step, int64_t);
MEMBER(LoopInput, 8, lookahead, int64_t);
MEMBER(LoopOptions, 0, a, LoopInput);
MEMBER(LoopOptions, 16, b, LoopInput);
MEMBER(LoopOptions, 32, streams, bool);
MEMBER(LoopOptions, 40, context, const void *);
MEMBER(CustomOperator, 0, loops,
       void (*[3])(char *, const char *, const char *, int64_t, const LoopOptions &));
MEMBER(CustomOperator, 24, dtypes, int32_t[3]);
MEMBER(CustomOperator, 40, context, const void *);

#define FUNCTION(name, ...) static_assert(std::is_same_v<decltype(ninetoothed_##name), __VA_ARGS__>)

using Array = const NineToothedArray *;
using Operator = const NineToothedOperator *;
using Plan = NineToothedBinary;

FUNCTION(last_error, const char *());
FUNCTION(result_name, const char *(int));
FUNCTION(cpu_level, const char *());
FUNCTION(array_from_dlpack, int(const void *, NineToothedArray *));
FUNCTION(gpu_properties, int(int32_t, NineToothedGpuProperties *));
FUNCTION(binary, int(NineToothedBinaryOp, Array, Array, Array, void *));
FUNCTION(binary_create, int(Plan **, NineToothedBinaryOp, Array, Array, Array));
FUNCTION(binary_calculate, int(const Plan *, void *, const void *, const void *, void *));
FUNCTION(binary_info, const NineToothedBinaryInfo *(const Plan *));
FUNCTION(binary_destroy, void(Plan *));
FUNCTION(internal_out_of_memory, int());
FUNCTION(internal_binary_create, int(Plan **, Array, Array, Array));
FUNCTION(internal_binary_calculate,
         int(const Plan *, const CustomOperator *, void *, const void *, const void *));
FUNCTION(operator_run, int(Operator, void *, const void *const *, const int *));
FUNCTION(operator_launch,
         int(Operator, int32_t, void *, const NineToothedTensor *const *, const int *));
FUNCTION(operator_run_in, int(Operator, void *, void *, size_t, const void *const *, const int *));
FUNCTION(operator_workspace_size, int(Operator, size_t *, const void *const *, const int *));
FUNCTION(operator_preload, int(Operator, void *));
FUNCTION(operator_release, void(Operator));

} // namespace

/* The C interface, from C99: inputs that broke other libraries, every refusal, and the info. */
#include "../check.h"

#include <stdint.h>

#define SIZES(...) ((const int64_t[]){__VA_ARGS__})

static NineToothedArray array(void *data, int dtype, int ndim, const int64_t *shape,
                              const int64_t *strides) {
    const NineToothedArray result = {data, NINETOOTHED_CPU, dtype, ndim, shape, strides, 0};
    return result;
}

static NineToothedResult apply(NineToothedBinaryOp op, NineToothedArray c, NineToothedArray a,
                               NineToothedArray b) {
    return ninetoothed_binary(op, &c, &a, &b, NULL);
}

static NineToothedResult apply_flat(NineToothedBinaryOp op, int dtype, int64_t count, void *c,
                                    void *a, void *b) {
    return apply(op, array(c, dtype, 1, &count, NULL), array(a, dtype, 1, &count, NULL),
                 array(b, dtype, 1, &count, NULL));
}

#define FLOATS(data, ndim, ...) array(data, NINETOOTHED_FLOAT32, ndim, SIZES(__VA_ARGS__), NULL)
#define CHECK_ELEMENTS(actual, type, ...)                                                          \
    CHECK(memcmp(actual, (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__})) == 0)

static void test_a_row_is_broadcast(void) {
    float a[] = {0, 1, 2, 3, 4, 5}, b[] = {10, 20, 30}, c[6];
    CHECK_SUCCESS(
        apply(NINETOOTHED_OP_ADD, FLOATS(c, 2, 2, 3), FLOATS(a, 2, 2, 3), FLOATS(b, 1, 3)));
    CHECK_ELEMENTS(c, float, 10, 21, 32, 13, 24, 35);
}

static void test_no_elements_touch_no_memory(void) {
    float b[2] = {1, 2};
    CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, FLOATS(NULL, 2, 2, 0), FLOATS(NULL, 2, 2, 0),
                        FLOATS(b, 2, 2, 1)));
    CHECK_FAILS(apply(NINETOOTHED_OP_ADD, FLOATS(NULL, 1, 0), FLOATS(NULL, 1, 0), FLOATS(b, 1, 2)),
                NINETOOTHED_BAD_TENSOR_SHAPE, "`b` has shape (2,)");
    const NineToothedArray vast = FLOATS(NULL, 3, 0, INT64_MAX, INT64_MAX);
    CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, vast, vast, vast));
}

static void test_an_unused_stride_may_be_anything(void) {
    float a[] = {1, 2}, c[2];
    const int64_t strides[] = {0, INT64_MIN, INT64_MAX};
    for (int index = 0; index < 3; ++index) {
        const int64_t own[] = {strides[index], 1};
        c[0] = c[1] = 0;
        CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, array(c, NINETOOTHED_FLOAT32, 2, SIZES(1, 2), own),
                            array(a, NINETOOTHED_FLOAT32, 2, SIZES(1, 2), own), FLOATS(a, 1, 2)));
        CHECK_ELEMENTS(c, float, 2, 4);
    }
}

static void test_adding_the_transpose_in_place(void) {
    float a[] = {0, 1, 2, 3};
    CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, FLOATS(a, 2, 2, 2), FLOATS(a, 2, 2, 2),
                        array(a, NINETOOTHED_FLOAT32, 2, SIZES(2, 2), SIZES(1, 2))));
    CHECK_ELEMENTS(a, float, 0, 3, 3, 6);
}

static void test_integer_division_rounds_down_and_never_traps(void) {
    int32_t a[] = {INT32_MIN, 7, -7, 7}, b[] = {-1, 0, 2, -2}, c[4];
    CHECK_SUCCESS(apply_flat(NINETOOTHED_OP_FLOOR_DIV, NINETOOTHED_INT32, 4, c, a, b));
    CHECK_ELEMENTS(c, int32_t, INT32_MIN, 0, -4, -4);
    CHECK_SUCCESS(apply_flat(NINETOOTHED_OP_MOD, NINETOOTHED_INT32, 4, c, a, b));
    CHECK_ELEMENTS(c, int32_t, 0, 0, 1, -1);
}

static void test_float16_overflows_rounds_and_keeps_subnormals(void) {
    uint16_t c[2];
    /* 60000 * 2 and 2^-14 * 0.5 */
    CHECK_SUCCESS(apply_flat(NINETOOTHED_OP_MUL, NINETOOTHED_FLOAT16, 2, c,
                             (uint16_t[]){0x7b53, 0x0400}, (uint16_t[]){0x4000, 0x3800}));
    CHECK_ELEMENTS(c, uint16_t, 0x7c00, 0x0200);
    /* 65504 + 16 and 1 + 0.000732421875 */
    CHECK_SUCCESS(apply_flat(NINETOOTHED_OP_ADD, NINETOOTHED_FLOAT16, 2, c,
                             (uint16_t[]){0x7bff, 0x3c00}, (uint16_t[]){0x4c00, 0x1200}));
    CHECK_ELEMENTS(c, uint16_t, 0x7c00, 0x3c01);
}

static void test_nans_stay_nans_in_bfloat16(void) {
    /* MAX hands a NaN on unchanged, so the conversion sees these very bits. */
    uint32_t a[] = {0x7f800001, 0x7fffffff};
    uint16_t c[2];
    CHECK_SUCCESS(apply(NINETOOTHED_OP_MAX, array(c, NINETOOTHED_BFLOAT16, 1, SIZES(2), NULL),
                        FLOATS(a, 1, 2), FLOATS(a, 1, 2)));
    CHECK((c[0] & 0x7fff) > 0x7f80);
    CHECK((c[1] & 0x7fff) > 0x7f80);
}

/* Each refusal is made by both entry points, and writes nothing. */
static float output[16], input[16];

static void check_refusal(int line, int op, NineToothedArray c, NineToothedArray a,
                          NineToothedArray b, NineToothedResult result, const char *words) {
    NineToothedBinary *plan = (NineToothedBinary *)output;
    unsigned char before[sizeof output];
    memset(before, 0x5a, sizeof before);
    memcpy(output, before, sizeof before);
    check_result(apply((NineToothedBinaryOp)op, c, a, b), result, words, __FILE__, line, "a call");
    check_result(ninetoothed_binary_create(&plan, (NineToothedBinaryOp)op, &c, &a, &b), result,
                 words, __FILE__, line, "a plan");
    CHECK(plan == NULL);
    CHECK(memcmp(output, before, sizeof before) == 0);
}

#define REFUSES(...) check_refusal(__LINE__, __VA_ARGS__)
#define TYPED(data, dtype) array(data, NINETOOTHED_##dtype, 1, SIZES(2), NULL)

static void test_bad_shapes_and_strides(void) {
    const int add = NINETOOTHED_OP_ADD, f32 = NINETOOTHED_FLOAT32;
    const NineToothedArray c = FLOATS(output, 2, 2, 3), a = FLOATS(input, 2, 2, 3);
    REFUSES(add, c, a, FLOATS(input, 1, 2), NINETOOTHED_BAD_TENSOR_SHAPE,
            "`b` has shape (2,), which does not broadcast to the shape of `c`, (2, 3)");
    REFUSES(add, c, FLOATS(input, 3, 1, 2, 3), a, NINETOOTHED_BAD_TENSOR_SHAPE, "(1, 2, 3)");
    REFUSES(add, FLOATS(output, 2, 1, 3), a, a, NINETOOTHED_BAD_TENSOR_SHAPE, "(1, 3)");
    REFUSES(add, c, FLOATS(input, 2, 2, -3), a, NINETOOTHED_BAD_TENSOR_SHAPE, "(2, -3)");
    REFUSES(add, array(output, f32, 17, c.shape, NULL), a, a, NINETOOTHED_BAD_TENSOR_SHAPE,
            "ndim 17");
    REFUSES(add, c, a, array(input, f32, -1, NULL, NULL), NINETOOTHED_BAD_TENSOR_SHAPE, "ndim -1");
    REFUSES(add, FLOATS(output, 2, INT64_MAX, 4), a, a, NINETOOTHED_BAD_TENSOR_SHAPE,
            "(9223372036854775807, 4)");
    REFUSES(add, array(output, f32, 1, SIZES(10), SIZES(0)), FLOATS(input, 1, 10),
            FLOATS(input, 1, 10), NINETOOTHED_BAD_TENSOR_STRIDES, "shape (10,) and strides (0,)");
    REFUSES(add, array(output, f32, 2, c.shape, SIZES(2, -1)), a, a, NINETOOTHED_BAD_TENSOR_STRIDES,
            "strides (2, -1)");
    REFUSES(add, c, array(input, f32, 2, a.shape, SIZES(INT64_MIN, 1)), a,
            NINETOOTHED_BAD_TENSOR_STRIDES, "(-9223372036854775808, 1)");
}

static void test_bad_dtypes(void) {
    const NineToothedResult bad = NINETOOTHED_BAD_TENSOR_DTYPE;
    const NineToothedArray real = TYPED(input, FLOAT32), whole = TYPED(input, INT32);
    REFUSES(NINETOOTHED_OP_ADD, TYPED(output, INT32), real, whole, bad,
            "ADD of float32 and int32 gives float32, which the int32 output cannot hold");
    REFUSES(NINETOOTHED_OP_DIV, TYPED(output, INT32), whole, whole, bad, "gives float32");
    REFUSES(NINETOOTHED_OP_ADD, TYPED(output, BOOL), whole, whole, bad, "the bool output");
    REFUSES(NINETOOTHED_OP_XOR, TYPED(output, FLOAT32), real, whole, bad, "`a` is float32");
    REFUSES(NINETOOTHED_OP_SHL, TYPED(output, INT64), TYPED(input, UINT64), whole, bad, "float64");
    REFUSES(NINETOOTHED_OP_SUB, TYPED(output, BOOL), TYPED(input, BOOL), TYPED(input, BOOL), bad,
            "use XOR");
    REFUSES(NINETOOTHED_OP_ADD, TYPED(output, FLOAT8_E5M2), real, real, bad, "`c` is float8_e5m2");
    REFUSES(NINETOOTHED_OP_ADD, TYPED(output, FLOAT32), real, array(input, 99, 0, NULL, NULL), bad,
            "`b` has dtype 99");
}

static void test_bad_operators_and_devices(void) {
    const NineToothedArray c = TYPED(output, FLOAT32), a = TYPED(input, FLOAT32);
    NineToothedArray elsewhere = a;
    REFUSES(21, c, a, a, NINETOOTHED_BAD_PARAM, "`op` is 21");
    REFUSES(-1, c, a, a, NINETOOTHED_BAD_PARAM, "`op` is -1");
    elsewhere.device = 7;
    REFUSES(NINETOOTHED_OP_ADD, c, elsewhere, a, NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "device 7");
    elsewhere.device = NINETOOTHED_CUDA;
    REFUSES(NINETOOTHED_OP_ADD, c, a, elsewhere, NINETOOTHED_BAD_PARAM,
            "`b` is on cuda:0, but `c` is on cpu");
}

static void test_null_pointers(void) {
    const NineToothedResult null = NINETOOTHED_NULL_POINTER;
    const NineToothedBinaryOp add = NINETOOTHED_OP_ADD;
    const NineToothedArray c = TYPED(output, FLOAT32), a = TYPED(input, FLOAT32);
    REFUSES(add, c, a, array(input, NINETOOTHED_FLOAT32, 1, NULL, NULL), null, "its shape is NULL");
    CHECK_FAILS(ninetoothed_binary(add, &c, NULL, &a, NULL), null, "`a` is NULL");
    CHECK_FAILS(apply(add, c, a, TYPED(NULL, FLOAT32)), null, "the data of `b` is NULL");
    CHECK_FAILS(ninetoothed_binary_create(NULL, add, &c, &a, &a), null, "`plan` is NULL");
    CHECK_FAILS(ninetoothed_binary_calculate(NULL, output, input, input, NULL), null, "`plan`");
    CHECK(ninetoothed_binary_info(NULL) == NULL);
    ninetoothed_binary_destroy(NULL);
}

static void test_a_plan_keeps_the_callers_axes(void) {
    int64_t shape[] = {2, 3, 4};
    const NineToothedArray c = array(NULL, NINETOOTHED_FLOAT32, 3, shape, NULL);
    const NineToothedArray a = array(NULL, NINETOOTHED_FLOAT32, 3, shape, SIZES(1, 2, 6));
    const NineToothedArray b = FLOATS(NULL, 2, 3, 1);
    NineToothedBinary *plan;
    CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &c, &a, &b));
    memset(shape, 0, sizeof shape);
    const NineToothedBinaryInfo *info = ninetoothed_binary_info(plan);
    CHECK_EQUAL(info->c_data_size, 24);
    CHECK_EQUAL(info->ndim, 3);
    CHECK(!info->contiguous && info->broadcasted);
    CHECK_ELEMENTS(info->c_shape, int64_t, 2, 3, 4);
    CHECK_ELEMENTS(info->a_shape, int64_t, 2, 3, 4);
    CHECK_ELEMENTS(info->b_shape, int64_t, 1, 3, 1);
    CHECK_ELEMENTS(info->c_strides, int64_t, 12, 4, 1);
    CHECK_ELEMENTS(info->a_strides, int64_t, 1, 2, 6);
    CHECK_ELEMENTS(info->b_strides, int64_t, 0, 1, 0);
    ninetoothed_binary_destroy(plan);
}

static void test_one_plan_serves_any_overlap(void) {
    const NineToothedArray four = FLOATS(NULL, 1, 4);
    float data[] = {1, 2, 3, 4, 5}, c[4];
    NineToothedBinary *plan;
    CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &four, &four, &four));
    CHECK(ninetoothed_binary_info(plan)->contiguous && !ninetoothed_binary_info(plan)->broadcasted);
    CHECK_SUCCESS(ninetoothed_binary_calculate(plan, c, data, data + 1, NULL));
    CHECK_ELEMENTS(c, float, 3, 5, 7, 9);
    CHECK_SUCCESS(ninetoothed_binary_calculate(plan, data + 1, data, data + 1, NULL));
    CHECK_ELEMENTS(data, float, 1, 3, 5, 7, 9);
    ninetoothed_binary_destroy(plan);
}

static void test_dlpack(void) {
    float data[4];
    int64_t shape[] = {3};
    struct {
        void *data;
        int32_t device_type, device_id, ndim;
        uint8_t code, bits;
        uint16_t lanes;
        int64_t *shape, *strides;
        uint64_t byte_offset;
    } tensor = {data, 2, 1, 1, 4, 16, 1, shape, NULL, 4};
    NineToothedArray view;
    CHECK_SUCCESS(ninetoothed_array_from_dlpack(&tensor, &view));
    CHECK(view.data == data + 1 && view.ndim == 1 && view.shape == shape && view.strides == NULL);
    CHECK(view.device == NINETOOTHED_CUDA && view.device_index == 1);
    CHECK_EQUAL(view.dtype, NINETOOTHED_BFLOAT16);
    tensor.lanes = 4;
    CHECK_FAILS(ninetoothed_array_from_dlpack(&tensor, &view), NINETOOTHED_BAD_TENSOR_DTYPE,
                "4 lanes");
    tensor.device_type = 8;
    CHECK_FAILS(ninetoothed_array_from_dlpack(&tensor, &view),
                NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "type 8");
    CHECK_FAILS(ninetoothed_array_from_dlpack(NULL, &view), NINETOOTHED_NULL_POINTER, "dl_tensor");
}

int main(void) {
    RUN(test_a_row_is_broadcast);
    RUN(test_no_elements_touch_no_memory);
    RUN(test_an_unused_stride_may_be_anything);
    RUN(test_adding_the_transpose_in_place);
    RUN(test_integer_division_rounds_down_and_never_traps);
    RUN(test_float16_overflows_rounds_and_keeps_subnormals);
    RUN(test_nans_stay_nans_in_bfloat16);
    RUN(test_bad_shapes_and_strides);
    RUN(test_bad_dtypes);
    RUN(test_bad_operators_and_devices);
    RUN(test_null_pointers);
    RUN(test_a_plan_keeps_the_callers_axes);
    RUN(test_one_plan_serves_any_overlap);
    RUN(test_dlpack);
    return check_status();
}

// A user's own operator, through <ninetoothed/binary.hpp>.
#include "support.hpp"

#include <ninetoothed/binary.hpp>

#include <atomic>
#include <numeric>
#include <stdexcept>
#include <string>

using ninetoothed::bfloat16, ninetoothed::BinaryInfo, ninetoothed::calculate, ninetoothed::float16;

namespace {

struct Axpy {
    template <typename T>
    T operator()(T x, T y, int alpha) const {
        static_assert(std::is_arithmetic_v<T>);
        return alpha * x + y;
    }
};

template <typename T>
std::vector<T> count_up(int64_t count, int period) {
    std::vector<T> values;
    for (int64_t index = 0; index < count; ++index) {
        values.push_back(1 + index % period);
    }
    return values;
}

BinaryInfo plan(const NineToothedArray &c, const NineToothedArray &a, const NineToothedArray &b) {
    BinaryInfo info;
    CHECK_SUCCESS(BinaryInfo::create(info, c, a, b));
    return info;
}

template <typename T>
void check_layouts(int dtype) {
    for (const Sizes &shape : {Sizes{5, 1}, Sizes{700, 3}, Sizes{67, 131}, Sizes{90, 1031}}) {
        const int64_t rows = shape[0], columns = shape[1];
        for (const Sizes &strides : {Sizes{columns, 1}, Sizes{1, rows}, Sizes{0, 1}, Sizes{1, 0}}) {
            const std::vector<T> a = count_up<T>(rows * columns, 31),
                                 b = count_up<T>(rows * columns, 23);
            std::vector<T> c(a.size() + 1, 0);
            const BinaryInfo info = plan(view(nullptr, dtype, shape), view(nullptr, dtype, shape),
                                         view(nullptr, dtype, shape, &strides));
            CHECK_SUCCESS((calculate<T, Axpy>(info, &c[1], a.data(), b.data(), 3)));
            int64_t wrong = c[0] != 0;
            for (int64_t index = 0; index < info.c_data_size; ++index) {
                const int64_t offset = index / columns * strides[0] + index % columns * strides[1];
                wrong += c[1 + index] != 3 * a[index] + b[offset];
                wrong += offset != ninetoothed::index_to_offset(index, info.ndim, info.c_shape,
                                                                info.b_strides);
            }
            CHECK_EQUAL(wrong, 0);
        }
    }
}

void test_one_type() {
    check_layouts<uint8_t>(NINETOOTHED_UINT8);
    check_layouts<float16>(NINETOOTHED_FLOAT16);
    check_layouts<bfloat16>(NINETOOTHED_BFLOAT16);
    check_layouts<double>(NINETOOTHED_FLOAT64);
}

struct Exceeds {
    bool operator()(float16 a, int64_t b, const std::vector<float> &margins, size_t which) const {
        return a > b + margins[which];
    }
};

void test_three_types_and_any_arguments() {
    const Sizes shape = {100}, scalar = {};
    const std::vector<float16> a = count_up<float16>(100, 100);
    const int64_t b = 40;
    bool c[100];
    const BinaryInfo info =
        plan(view(c, NINETOOTHED_BOOL, shape), view(nullptr, NINETOOTHED_FLOAT16, shape),
             view(nullptr, NINETOOTHED_INT64, scalar));
    CHECK_SUCCESS((calculate<bool, float16, int64_t, Exceeds>(info, c, a.data(), &b,
                                                              std::vector{0.0f, 9.5f}, 1)));
    CHECK(!c[48] && c[49] && std::accumulate(c, c + 100, 0) == 51);

    CHECK_FAILS((calculate<double, Axpy>(info, c, a.data(), &b, 1)), NINETOOTHED_BAD_TENSOR_DTYPE,
                "`c` is bool, but `calculate` was given the type float64");
    CHECK_FAILS((calculate<double, Axpy>(BinaryInfo(), c, a.data(), &b, 1)),
                NINETOOTHED_NULL_POINTER, "BinaryInfo::create");
}

struct CountedDivide {
    int32_t operator()(int32_t a, int32_t b, std::atomic<int> &calls) const {
        ++calls;
        return b != 0 ? a / b : throw std::domain_error("by zero");
    }
};

void test_one_call_for_each_element_and_exceptions() {
    const Sizes shape = {100003};
    const NineToothedArray array = view(nullptr, NINETOOTHED_INT32, shape);
    const BinaryInfo info = plan(array, array, array);
    std::vector<int32_t> values = count_up<int32_t>(100004, 1 << 20), b(100003, 1);
    std::atomic<int> calls = 0;
    // The output is the input, moved along by one.
    CHECK_SUCCESS(
        (calculate<int32_t, CountedDivide>(info, &values[1], &values[0], b.data(), calls)));
    CHECK_EQUAL(calls, 100003);
    CHECK(values[1] == 1 && values[2] == 2 && values.back() == 100003);

    b.back() = 0;
    std::string message;
    try {
        calculate<int32_t, CountedDivide>(info, &values[0], &values[0], b.data(), calls);
    } catch (const std::domain_error &error) {
        message = error.what();
    }
    CHECK(message == "by zero");
}

void test_a_large_output() {
    const Sizes shape = {1201, 2501}, row = {2501};
    const std::vector<double> b = count_up<double>(2501, 17), a = count_up<double>(1201 * 2501, 19);
    std::vector<double> c(a.size());
    const NineToothedArray matrix = view(nullptr, NINETOOTHED_FLOAT64, shape);
    const BinaryInfo info = plan(matrix, matrix, view(nullptr, NINETOOTHED_FLOAT64, row));
    CHECK_SUCCESS((calculate<double, Axpy>(info, c.data(), a.data(), b.data(), 2)));
    int64_t wrong = 0;
    for (size_t index = 0; index < c.size(); ++index) {
        wrong += c[index] != 2 * a[index] + b[index % 2501];
    }
    CHECK_EQUAL(wrong, 0);
}

void test_a_failure_leaves_the_info_alone() {
    const Sizes two = {2}, three = {3};
    const NineToothedArray array = view(nullptr, NINETOOTHED_INT8, three);
    BinaryInfo info = plan(array, array, array);
    CHECK_FAILS(BinaryInfo::create(info, array, array, view(nullptr, NINETOOTHED_INT8, two)),
                NINETOOTHED_BAD_TENSOR_SHAPE, "(2,)");
    NineToothedArray on_gpu = array;
    on_gpu.device = NINETOOTHED_CUDA;
    CHECK_FAILS(BinaryInfo::create(info, on_gpu, on_gpu, on_gpu),
                NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "cuda:0");
    CHECK(info.contiguous && info.b_shape[0] == 3);
}

} // namespace

int main() {
    if (host_lacks_requested_level()) {
        return CHECK_SKIPPED;
    }
    RUN(test_one_type);
    RUN(test_three_types_and_any_arguments);
    RUN(test_one_call_for_each_element_and_exceptions);
    RUN(test_a_large_output);
    RUN(test_a_failure_leaves_the_info_alone);
    return check_status();
}

// No layout changes a value. Each operand gets a heap block of exactly its own size, so that a
// sanitizer sees any stray access. The Python tests compare the values themselves with NumPy's.
#include "support.hpp"

#include <algorithm>

namespace {

using Bytes = std::vector<char>;

constexpr int element_sizes[] = {1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1};

Random random_numbers;

struct Operand {
    int dtype, size;
    Sizes strides, offsets;
    int64_t origin, bytes;

    Operand(int type, const Sizes &shape, const Sizes &steps, int64_t misalignment)
        : dtype(type), size(element_sizes[type]), strides(steps),
          offsets(list_offsets(shape, steps)) {
        const auto [lowest, highest] = std::minmax_element(offsets.begin(), offsets.end());
        origin = misalignment - *lowest * size;
        bytes = origin + (*highest + 1) * size;
    }

    Bytes gather(const Bytes &memory) const {
        Bytes dense(offsets.size() * size);
        for (size_t index = 0; index < offsets.size(); ++index) {
            memcpy(&dense[index * size], &memory[origin + offsets[index] * size], size);
        }
        return dense;
    }
};

// Mostly noise, with runs of the bytes that make zeros, ones, extremes, infinities and NaNs.
Bytes random_bytes(int64_t count) {
    static constexpr uint64_t special[] = {
        0, 1, ~uint64_t{0}, uint64_t{1} << 63, 0x7f80000080000000, 0x7c00800000800002};
    Bytes bytes(count);
    for (int64_t offset = 0; offset < count; offset += 8) {
        const int64_t pick = random_numbers.below(16);
        const uint64_t word = pick < 6 ? special[pick] : random_numbers.bits();
        memcpy(&bytes[offset], &word, std::min<int64_t>(8, count - offset));
    }
    return bytes;
}

Sizes random_strides(const Sizes &shape, bool is_input) {
    const int64_t ndim = shape.size();
    Sizes order(ndim), strides(ndim);
    const bool permuted = random_numbers.below(3) == 0, plain = random_numbers.below(2) == 0;
    for (int64_t place = 0; place < ndim; ++place) {
        order[place] = ndim - 1 - place;
        std::swap(order[place], order[permuted ? random_numbers.below(place + 1) : place]);
    }
    int64_t stride = 1;
    for (const int64_t axis : order) {
        if (is_input && random_numbers.below(5) == 0) {
            continue;
        }
        const int64_t step =
            plain || stride > 20000 ? 1 : random_numbers.among({1, 1, 1, -1, 2, -3});
        strides[axis] = stride * step;
        stride *= shape[axis] * std::abs(step) + (plain || ndim > 4 ? 0 : random_numbers.below(2));
    }
    return strides;
}

Sizes random_shape() {
    Sizes shape(random_numbers.among({0, 1, 1, 2, 2, 2, 2, 3, 3, 4, 6, 16}));
    int64_t room = random_numbers.among({100, 3000, 3000, 20000, 20000, 90000});
    for (int64_t &size : shape) {
        size = shape.size() > 4
                   ? 1 + random_numbers.below(3)
                   : random_numbers.among({1, 2, 3, 7, 16, 17, 64, 65, 130, 300, 513, 4099});
        size = std::min(size, room);
        room /= size;
    }
    return shape;
}

bool is_nan(const char *element, int dtype) {
    static constexpr uint64_t infinities[] = {0x7c00, 0x7f80, 0x7f800000, uint64_t{0x7ff} << 52};
    if (dtype < NINETOOTHED_FLOAT16 || dtype > NINETOOTHED_FLOAT64) {
        return false;
    }
    uint64_t bits = 0;
    memcpy(&bits, element, element_sizes[dtype]);
    const uint64_t sign = uint64_t{1} << (8 * element_sizes[dtype] - 1);
    return (bits & ~sign) > infinities[dtype - NINETOOTHED_FLOAT16];
}

// `a` lies in the output's own memory if `shared`.
void check_against_dense(NineToothedBinaryOp op, const Sizes &shape, const Operand &c,
                         const Operand &a, const Operand &b, bool shared) {
    Bytes c_memory = random_bytes(shared ? std::max(c.bytes, a.bytes) : c.bytes);
    const Bytes own_a_memory = random_bytes(a.bytes), b_memory = random_bytes(b.bytes);
    const Bytes &a_memory = shared ? c_memory : own_a_memory;

    const Bytes dense_a = a.gather(a_memory), dense_b = b.gather(b_memory);
    Bytes dense_c(c.offsets.size() * c.size), expected = c_memory;
    const NineToothedArray dense[] = {view(dense_c.data(), c.dtype, shape),
                                      view(dense_a.data(), a.dtype, shape),
                                      view(dense_b.data(), b.dtype, shape)};
    const NineToothedResult result = ninetoothed_binary(op, dense, dense + 1, dense + 2, nullptr);
    CHECK(result == NINETOOTHED_SUCCESS || result == NINETOOTHED_BAD_TENSOR_DTYPE);

    const NineToothedArray arrays[] = {view(&c_memory[c.origin], c.dtype, shape, &c.strides),
                                       view(&a_memory[a.origin], a.dtype, shape, &a.strides),
                                       view(&b_memory[b.origin], b.dtype, shape, &b.strides)};
    CHECK_EQUAL(ninetoothed_binary(op, arrays, arrays + 1, arrays + 2, nullptr), result);
    for (size_t index = 0; result == NINETOOTHED_SUCCESS && index < c.offsets.size(); ++index) {
        const int64_t place = c.origin + c.offsets[index] * c.size;
        const char *wanted = &dense_c[index * c.size], *got = &c_memory[place];
        // Which of two NaNs a sum keeps is up to the compiler.
        memcpy(&expected[place], is_nan(wanted, c.dtype) && is_nan(got, c.dtype) ? got : wanted,
               c.size);
    }
    if (!CHECK(c_memory == expected)) {
        fprintf(stderr, "    op %d, dtypes %d %d %d, shared %d\n", op, c.dtype, a.dtype, b.dtype,
                shared);
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            fprintf(stderr, "    size %ld, strides %ld %ld %ld\n", long(shape[axis]),
                    long(c.strides[axis]), long(a.strides[axis]), long(b.strides[axis]));
        }
    }
}

void test_random_layouts() {
    for (int round = 0; round < 4000 && check_failures < 5; ++round) {
        const auto op = static_cast<NineToothedBinaryOp>(random_numbers.below(21));
        const Sizes shape = random_shape();
        const int64_t common_dtype = random_numbers.below(13);
        const auto make = [&](bool is_input) {
            const int64_t dtype =
                random_numbers.below(4) == 0 ? random_numbers.below(13) : common_dtype;
            const Sizes strides = random_strides(shape, is_input);
            return Operand(dtype, shape, strides, random_numbers.among({0, 0, 1, 8, 24}));
        };
        const Operand c = make(false), a = make(true), b = make(true);
        const int64_t sharing = random_numbers.below(6);
        check_against_dense(op, shape, c, sharing == 0 ? c : a, b, sharing < 2);
    }
}

void test_every_operator_and_conversion() {
    const Sizes shape = {131};
    for (int op = 0; op < 21; ++op) {
        for (int output = 0; output < 13; ++output) {
            for (int input = 0; input < 13; ++input) {
                const Operand c(output, shape, {-1}, 0), a(input, shape, {1}, 0),
                    b(output, shape, {1}, 0);
                check_against_dense(NineToothedBinaryOp(op), shape, c, a, a, false);
                check_against_dense(NineToothedBinaryOp(op), shape, c, a, b, false);
            }
        }
    }
}

// Outputs that are larger than the cache take a way of their own.
void test_large_outputs() {
    for (const Sizes &shape : {Sizes{1200007, 3}, Sizes{1500, 2401}, Sizes{36001, 101}}) {
        const int64_t rows = shape[0], columns = shape[1], pitch = columns + (columns > 3);
        const Sizes strides = {pitch, 1}, transposed = {1, rows}, row = {0, 1};
        const bool transposes = columns > 1000;
        std::vector<int32_t> a(rows * columns), b(columns);
        for (std::vector<int32_t> *values : {&a, &b}) {
            std::generate(values->begin(), values->end(),
                          [] { return random_numbers.below(1 << 30); });
        }
        std::vector<int64_t> c(1 + rows * pitch, -1), expected = c;
        for (int64_t i = 0; i < rows; ++i) {
            for (int64_t j = 0; j < columns; ++j) {
                expected[1 + i * pitch + j] = a[transposes ? j * rows + i : i * columns + j] - b[j];
            }
        }
        const NineToothedArray arrays[] = {
            view(&c[1], NINETOOTHED_INT64, shape, &strides),
            view(a.data(), NINETOOTHED_INT32, shape, transposes ? &transposed : nullptr),
            view(b.data(), NINETOOTHED_INT32, shape, &row)};
        CHECK_SUCCESS(
            ninetoothed_binary(NINETOOTHED_OP_SUB, arrays, arrays + 1, arrays + 2, nullptr));
        CHECK(c == expected);
    }
}

} // namespace

int main() {
    if (host_lacks_requested_level()) {
        return CHECK_SKIPPED;
    }
    RUN(test_random_layouts);
    RUN(test_every_operator_and_conversion);
    RUN(test_large_outputs);
    return check_status();
}

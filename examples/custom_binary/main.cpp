// Two broadcasting operators of your own: one called directly, and one behind a descriptor.
#include <ninetoothed/binary.hpp>

#include <cstdio>

// An operator is a functor on two elements. Any further arguments are passed along.
struct Lerp {
    float operator()(float start, float end, float weight) const {
        return start + weight * (end - start);
    }
};

struct SquaredDifference {
    template <typename T>
    T operator()(T a, T b) const {
        return (a - b) * (a - b);
    }
};

// A descriptor plans once, and picks the element type when it runs.
NINETOOTHED_BINARY_DESCRIPTOR(squared_difference, cpu)

namespace ninetoothed::op::squared_difference::cpu {

NineToothedResult Descriptor::create(Descriptor **descriptor, const NineToothedArray &c,
                                     const NineToothedArray &a, const NineToothedArray &b) {
    BinaryInfo info;
    const NineToothedResult result = BinaryInfo::create(info, c, a, b);
    *descriptor = result == NINETOOTHED_SUCCESS ? new Descriptor(c.dtype, info) : nullptr;
    return result;
}

NineToothedResult Descriptor::calculate(void *c, const void *a, const void *b,
                                        NineToothedStream) const {
    // `calculate` refuses arrays of any other type than the one it is given.
    return dtype == NINETOOTHED_FLOAT16
               ? ninetoothed::calculate<float16, SquaredDifference>(info, c, a, b)
               : ninetoothed::calculate<float, SquaredDifference>(info, c, a, b);
}

} // namespace ninetoothed::op::squared_difference::cpu

static bool show(const char *name, NineToothedResult result, const float (&values)[6]) {
    if (result != NINETOOTHED_SUCCESS) {
        std::fprintf(stderr, "%s: %s\n", name, ninetoothed_last_error());
        return false;
    }
    std::printf("%s:", name);
    for (const float value : values) {
        std::printf(" %g", value);
    }
    std::printf("\n");
    return true;
}

int main() {
    // A 2 x 3 matrix, and a row that is broadcast over it.
    float matrix[] = {0, 1, 2, 3, 4, 5}, row[] = {4, 5, 10}, output[6] = {};
    const int64_t shape[] = {2, 3};
    const NineToothedArray a = {matrix, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 2, shape, nullptr, 0};
    const NineToothedArray b = {row, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 1, shape + 1, nullptr,
                                0};
    const NineToothedArray c = {output, NINETOOTHED_CPU, NINETOOTHED_FLOAT32, 2, shape, nullptr, 0};

    ninetoothed::BinaryInfo info;
    NineToothedResult result = ninetoothed::BinaryInfo::create(info, c, a, b);
    if (result == NINETOOTHED_SUCCESS) {
        result = ninetoothed::calculate<float, Lerp>(info, output, matrix, row, 0.25f);
    }
    if (!show("lerp", result, output)) {
        return 1;
    }

    using ninetoothed::op::squared_difference::cpu::Descriptor;
    Descriptor *descriptor;
    result = Descriptor::create(&descriptor, c, a, b);
    if (result == NINETOOTHED_SUCCESS) {
        result = descriptor->calculate(output, matrix, row, nullptr);
        delete descriptor;
    }
    return show("squared difference", result, output) ? 0 : 1;
}

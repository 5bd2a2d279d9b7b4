// Running a plan. An input that overlaps the output is copied first, on any device.
#include "binary/plan.hpp"
#include "core/error.hpp"
#include "core/input_copy.hpp"

#include <algorithm>
#include <cinttypes>

namespace ninetoothed::binary {
namespace {

[[gnu::noinline]] NineToothedResult run_on_copies(Plan plan, Pointers pointers, bool copy_a,
                                                  bool copy_b, NineToothedStream stream) noexcept {
    const int device_type = plan.device == &cpu_device ? NINETOOTHED_CPU : NINETOOTHED_CUDA;
    const core::Queue queue{stream, plan.device_index};
    core::InputCopy a_copy(device_type, queue), b_copy(device_type, queue);
    const auto replace = [&](core::InputCopy &copy, int input, const char *&data) {
        const int ndim = plan.walk.ndim, size = plan.element_size(input);
        int64_t *const strides = plan.walk.strides[input];
        NINETOOTHED_TRY(copy.allocate(ndim, plan.walk.shape, strides, size));
        // `x | x` keeps every bit, so a device needs no code of its own for copying.
        const int dtype = NINETOOTHED_UINT8 + __builtin_ctz(size);
        const NineToothedArray to = {copy.data(),  device_type,      dtype, ndim, copy.shape,
                                     copy.strides, plan.device_index};
        NineToothedArray from = to;
        from.data = const_cast<char *>(data);
        from.strides = strides;
        NINETOOTHED_TRY(ninetoothed_binary(NINETOOTHED_OP_OR, &to, &from, &from, stream));
        data = copy.data();
        std::copy_n(copy.strides, ndim, strides);
        return NineToothedResult{NINETOOTHED_SUCCESS};
    };
    if (copy_a) {
        NINETOOTHED_TRY(replace(a_copy, a_operand, pointers.a));
    }
    if (copy_b) {
        NINETOOTHED_TRY(replace(b_copy, b_operand, pointers.b));
    }
    NINETOOTHED_TRY(plan.device->prepare(plan));
    return plan.device->run(plan, pointers, stream);
}

// Nearly every call is settled here, by two comparisons.
bool spans_meet(const Plan &plan, const void *c, int input, const void *data) noexcept {
    return core::spans_meet(plan.spans[c_operand], plan.spans[input], core::bytes_between(c, data));
}

bool overlaps_in_part(const Plan &plan, const char *c, int input, const char *data) noexcept {
    return core::find_overlap(plan.walk.ndim, plan.walk.shape,
                              {c, plan.element_size(c_operand), plan.walk.strides[c_operand]},
                              {data, plan.element_size(input), plan.walk.strides[input]}) ==
           core::Overlap::partial;
}

} // namespace

NineToothedResult calculate(const Plan &plan, void *c, const void *a, const void *b,
                            NineToothedStream stream) noexcept {
    if (plan.element_count == 0) {
        return NINETOOTHED_SUCCESS;
    }
    if (c == nullptr || a == nullptr || b == nullptr) {
        return core::fail(NINETOOTHED_NULL_POINTER,
                          "the data of `%s` is NULL, but there are %" PRId64 " elements to compute",
                          c == nullptr   ? "c"
                          : a == nullptr ? "a"
                                         : "b",
                          plan.element_count);
    }

    const auto start = [&](int operand) {
        return plan.walk.offsets[operand] * plan.element_size(operand);
    };
    const Pointers pointers = {static_cast<char *>(c) + start(c_operand),
                               static_cast<const char *>(a) + start(a_operand),
                               static_cast<const char *>(b) + start(b_operand)};
    const bool copy_a = spans_meet(plan, c, a_operand, a) &&
                        overlaps_in_part(plan, pointers.c, a_operand, pointers.a);
    const bool copy_b = spans_meet(plan, c, b_operand, b) &&
                        overlaps_in_part(plan, pointers.c, b_operand, pointers.b);
    if (copy_a || copy_b) {
        return run_on_copies(plan, pointers, copy_a, copy_b, stream);
    }
    return plan.device->run(plan, pointers, stream);
}

} // namespace ninetoothed::binary

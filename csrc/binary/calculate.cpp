// Running a plan. An input that overlaps the output is copied first, on any device.
#include "binary/plan.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <cinttypes>

namespace ninetoothed::binary {
namespace {

// A private, dense copy of an input, in the order of the walk. Stretched axes stay stretched.
class InputCopy {
public:
    InputCopy(Plan &plan, NineToothedStream stream) : plan_(plan), stream_(stream) {}
    InputCopy(const InputCopy &) = delete;
    InputCopy &operator=(const InputCopy &) = delete;

    ~InputCopy() {
        if (memory_ != nullptr) {
            plan_.device->release(plan_, memory_, stream_);
        }
    }

    // Makes the copy, and turns the plan and `data` to it.
    NineToothedResult replace(int input, const char *&data) noexcept {
        Plan copy = plan_;
        copy.element_count = 1;
        for (int axis = plan_.walk.ndim - 1; axis >= 0; --axis) {
            int64_t &stride = plan_.walk.strides[input][axis];
            copy.walk.strides[a_operand][axis] = copy.walk.strides[b_operand][axis] = stride;
            copy.walk.strides[c_operand][axis] = copy.element_count;
            if (stride == 0) {
                copy.walk.shape[axis] = 1;
            } else {
                stride = copy.element_count;
                copy.element_count *= copy.walk.shape[axis];
            }
        }

        // `x | x` keeps every bit, so a device needs no code of its own for copying.
        const int size = plan_.element_size(input);
        std::fill_n(copy.dtypes, operand_count, NINETOOTHED_UINT8 + __builtin_ctz(size));
        copy.custom = nullptr;
        NINETOOTHED_TRY(choose_operator(copy, NINETOOTHED_OP_OR));
        NINETOOTHED_TRY(plan_.device->allocate(plan_, copy.element_count * size, stream_, memory_));
        const Pointers pointers = {static_cast<char *>(memory_), data, data};
        data = pointers.c;
        return plan_.device->run(copy, pointers, stream_);
    }

private:
    Plan &plan_;
    NineToothedStream stream_;
    void *memory_ = nullptr;
};

[[gnu::noinline]] NineToothedResult run_on_copies(Plan plan, Pointers pointers, bool copy_a,
                                                  bool copy_b, NineToothedStream stream) noexcept {
    InputCopy a_copy(plan, stream), b_copy(plan, stream);
    if (copy_a) {
        NINETOOTHED_TRY(a_copy.replace(a_operand, pointers.a));
    }
    if (copy_b) {
        NINETOOTHED_TRY(b_copy.replace(b_operand, pointers.b));
    }
    NINETOOTHED_TRY(plan.device->prepare(plan));
    return plan.device->run(plan, pointers, stream);
}

// Nearly every call is settled here, by two comparisons.
bool spans_meet(const Plan &plan, const void *c, int input, const void *data) noexcept {
    const auto distance =
        static_cast<int64_t>(reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(c));
    return distance < plan.spans[c_operand].end - plan.spans[input].begin &&
           distance > plan.spans[c_operand].begin - plan.spans[input].end;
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

// The exported functions of the binary operators.
#include "binary/plan.hpp"
#include "binary/types.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <memory>

using namespace ninetoothed;
using namespace ninetoothed::binary;

struct NineToothedBinary {
    Plan plan;
    NineToothedBinaryInfo info;
    int64_t shapes[operand_count][core::max_ndim];
    core::Strides strides[operand_count];
};

namespace {

// The size of an input on an axis of the output.
int64_t padded_size(const NineToothedArray &array, int ndim, int axis) noexcept {
    const int own_axis = axis - (ndim - array.ndim);
    return own_axis < 0 ? 1 : array.shape[own_axis];
}

// Must come before the walk is simplified, while it is still on the caller's axes.
void fill_info(NineToothedBinary &binary, const Arrays &arrays) noexcept {
    const core::Plan<operand_count> &walk = binary.plan.walk;
    core::Strides row_major;
    core::row_major_strides(walk.ndim, walk.shape, row_major);
    bool stretched = false, strided = false;
    for (int operand = 0; operand < operand_count; ++operand) {
        for (int axis = 0; axis < walk.ndim; ++axis) {
            const int64_t size = padded_size(*arrays[operand], walk.ndim, axis);
            binary.shapes[operand][axis] = size;
            binary.strides[operand][axis] = walk.strides[operand][axis];
            stretched |= size != walk.shape[axis];
            strided |= size > 1 && walk.strides[operand][axis] != row_major[axis];
        }
    }
    const bool contiguous = !stretched && (!strided || binary.plan.element_count == 0);
    binary.info = {binary.plan.element_count,
                   walk.ndim,
                   contiguous,
                   stretched,
                   binary.shapes[c_operand],
                   binary.shapes[a_operand],
                   binary.shapes[b_operand],
                   binary.strides[c_operand],
                   binary.strides[a_operand],
                   binary.strides[b_operand]};
}

template <typename Finish>
NineToothedResult create(NineToothedBinary **created, const Arrays &arrays,
                         Finish finish) noexcept {
    if (created == nullptr) {
        return core::fail(NINETOOTHED_NULL_POINTER, "`plan` is NULL");
    }
    *created = nullptr;
    return core::without_exceptions([&]() -> NineToothedResult {
        auto binary = std::make_unique<NineToothedBinary>();
        NINETOOTHED_TRY(broadcast(binary->plan, arrays));
        fill_info(*binary, arrays);
        NINETOOTHED_TRY(finish(binary->plan));
        *created = binary.release();
        return NINETOOTHED_SUCCESS;
    });
}

} // namespace

NineToothedResult ninetoothed_binary(NineToothedBinaryOp op, const NineToothedArray *c,
                                     const NineToothedArray *a, const NineToothedArray *b,
                                     NineToothedStream stream) {
    Plan plan;
    NINETOOTHED_TRY(broadcast(plan, {c, a, b}));
    NINETOOTHED_TRY(choose_operator(plan, op));
    return calculate(plan, c->data, a->data, b->data, stream);
}

NineToothedResult ninetoothed_binary_create(NineToothedBinary **plan, NineToothedBinaryOp op,
                                            const NineToothedArray *c, const NineToothedArray *a,
                                            const NineToothedArray *b) {
    return create(plan, {c, a, b}, [op](Plan &made) { return choose_operator(made, op); });
}

NineToothedResult ninetoothed_binary_calculate(const NineToothedBinary *plan, void *c,
                                               const void *a, const void *b,
                                               NineToothedStream stream) {
    if (plan == nullptr) {
        return core::fail(NINETOOTHED_NULL_POINTER, "`plan` is NULL");
    }
    return calculate(plan->plan, c, a, b, stream);
}

const NineToothedBinaryInfo *ninetoothed_binary_info(const NineToothedBinary *plan) {
    return plan != nullptr ? &plan->info : nullptr;
}

void ninetoothed_binary_destroy(NineToothedBinary *plan) {
    delete plan;
}

NineToothedResult ninetoothed_internal_out_of_memory() {
    return core::out_of_memory();
}

NineToothedResult ninetoothed_internal_binary_create(NineToothedBinary **plan,
                                                     const NineToothedArray *c,
                                                     const NineToothedArray *a,
                                                     const NineToothedArray *b) {
    return create(plan, {c, a, b}, [c](Plan &made) -> NineToothedResult {
        if (made.device != &cpu_device) {
            return core::fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED,
                              "the arrays are on %s, but a C++ operator runs only on the CPU; "
                              "write a BROADCAST kernel for both",
                              core::format_device(*c).text);
        }
        if (made.element_count > 0) {
            made.walk.simplify();
        }
        return NINETOOTHED_SUCCESS;
    });
}

NineToothedResult ninetoothed_internal_binary_calculate(const NineToothedBinary *plan,
                                                        const detail::CustomOperator *custom,
                                                        void *c, const void *a, const void *b) {
    if (plan == nullptr) {
        return core::fail(NINETOOTHED_NULL_POINTER,
                          "`info` is empty; call BinaryInfo::create first");
    }
    Plan own = plan->plan;
    for (int operand = 0; operand < operand_count; ++operand) {
        if (custom->dtypes[operand] != own.dtypes[operand]) {
            return core::fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                              "`%s` is %s, but `calculate` was given the type %s for it",
                              operand_names[operand], core::data_type_name(own.dtypes[operand]),
                              core::data_type_name(custom->dtypes[operand]));
        }
    }
    own.custom = custom;
    if (own.element_count > 0) {
        NINETOOTHED_TRY(own.device->prepare(own));
    }
    return calculate(own, c, a, b, nullptr);
}

NineToothedResult ninetoothed_internal_binary_result(NineToothedBinaryOp op,
                                                     const NineToothedArray *a,
                                                     const NineToothedArray *b, NineToothedArray *c,
                                                     int64_t *shape) {
    core::ArrayLayout layout;
    NINETOOTHED_TRY(core::check_layout("a", a, layout));
    NINETOOTHED_TRY(core::check_layout("b", b, layout));
    NINETOOTHED_TRY(core::check_same_device("a", *a, "b", *b));
    int dtype;
    NINETOOTHED_TRY(find_result_type(op, a->dtype, b->dtype, dtype));
    const int ndim = std::max(a->ndim, b->ndim);
    for (int axis = 0; axis < ndim; ++axis) {
        const int64_t a_size = padded_size(*a, ndim, axis), b_size = padded_size(*b, ndim, axis);
        if (a_size != b_size && a_size != 1 && b_size != 1) {
            return core::fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                              "`a` has shape %s and `b` has shape %s, which do not broadcast",
                              core::format_sizes(a->shape, a->ndim).text,
                              core::format_sizes(b->shape, b->ndim).text);
        }
        shape[axis] = a_size == 1 ? b_size : a_size;
    }
    *c = {nullptr, a->device, dtype, ndim, shape, nullptr, a->device_index};
    return NINETOOTHED_SUCCESS;
}

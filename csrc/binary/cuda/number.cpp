// An operator on a GPU array and a number from the host, which needs no memory on the GPU.
#include "binary/plan.hpp"
#include "binary/types.hpp"
#include "core/error.hpp"

using namespace ninetoothed::binary;

NineToothedResult ninetoothed_internal_binary_with_number(NineToothedBinaryOp op,
                                                          const NineToothedArray *c,
                                                          const NineToothedArray *a,
                                                          const NineToothedArray *b,
                                                          NineToothedStream stream) {
    const bool is_left = a->device == NINETOOTHED_CPU && a->ndim == 0;
    const NineToothedArray *number = is_left ? a : b, *array = is_left ? b : a;

    // The array takes both places. Its second read comes from the cache, and is thrown away.
    Plan plan;
    NINETOOTHED_TRY(broadcast(plan, {c, array, array}));
    NINETOOTHED_TRY(find_work_type(op, c->dtype, a->dtype, b->dtype, plan.work_type));
    if (plan.element_count == 0) {
        return NINETOOTHED_SUCCESS;
    }

    plan.number.operand = is_left ? a_operand : b_operand;
    // `max(x, x)` on the CPU converts the number to the work type.
    const NineToothedArray converted = {
        &plan.number.bits, NINETOOTHED_CPU, plan.work_type, 0, nullptr, nullptr, 0};
    NINETOOTHED_TRY(ninetoothed_binary(NINETOOTHED_OP_MAX, &converted, number, number, nullptr));
    plan.op = op;
    plan.walk.simplify();
    NINETOOTHED_TRY(plan.device->prepare(plan));
    return calculate(plan, c->data, array->data, array->data, stream);
}

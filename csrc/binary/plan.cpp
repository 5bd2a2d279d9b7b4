#include "binary/plan.hpp"

#include "binary/types.hpp"
#include "core/error.hpp"

namespace ninetoothed::binary {

NineToothedResult broadcast(Plan &plan, const Arrays &arrays) noexcept {
    core::ArrayLayout layouts[operand_count];
    for (int operand = 0; operand < operand_count; ++operand) {
        core::ArrayLayout &layout = layouts[operand];
        NINETOOTHED_TRY(core::check_layout(operand_names[operand], arrays[operand], layout));
        plan.dtypes[operand] = arrays[operand]->dtype;
        plan.spans[operand] = {layout.lowest_offset * plan.element_size(operand),
                               (layout.highest_offset + 1) * plan.element_size(operand)};
    }

    const NineToothedArray &c = *arrays[c_operand];
    for (const int input : {a_operand, b_operand}) {
        const char *name = operand_names[input];
        NINETOOTHED_TRY(core::check_same_device(name, *arrays[input], "c", c));
        NINETOOTHED_TRY(core::broadcast_strides(name, *arrays[input], layouts[input], "c", c,
                                                plan.walk.strides[input]));
    }
    NINETOOTHED_TRY(core::check_output("c", c, layouts[c_operand]));

    plan.device = c.device == NINETOOTHED_CPU ? &cpu_device : &cuda_device;
    plan.device_index = c.device_index;
    plan.element_count = layouts[c_operand].element_count;
    plan.custom = nullptr;
    plan.number = {c_operand, 0};
    plan.walk.operand_count = operand_count;
    plan.walk.ndim = c.ndim;
    for (int axis = 0; axis < c.ndim; ++axis) {
        plan.walk.shape[axis] = c.shape[axis];
        plan.walk.strides[c_operand][axis] = layouts[c_operand].strides[axis];
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult choose_operator(Plan &plan, NineToothedBinaryOp op) noexcept {
    NINETOOTHED_TRY(find_work_type(op, plan.dtypes[c_operand], plan.dtypes[a_operand],
                                   plan.dtypes[b_operand], plan.work_type));
    plan.op = op;
    if (plan.element_count == 0) {
        return NINETOOTHED_SUCCESS;
    }
    plan.walk.simplify();
    return plan.device->prepare(plan);
}

} // namespace ninetoothed::binary

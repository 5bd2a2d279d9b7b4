// The binary operators on NVIDIA GPUs, with the kernels of python/ninetoothed/_binary_kernels.
#include "binary/plan.hpp"
#include "binary/types.hpp"
#include "core/call.hpp"
#include "core/error.hpp"

#include <algorithm>
#include <utility>

// Null in a runtime that was built without them.
extern "C" [[gnu::visibility("hidden")]] const NineToothedOperator *
ninetoothed_binary_gpu_operator();

namespace ninetoothed::binary {
namespace {

// families.py says what each has code for, and numbers them in this order.
enum Family { alike, comparing, dividing, powers, mixed, costly, universal };
// Forms that are exact enough only for a 16-bit result.
enum QuickOperation { quick_pow = operator_count, quick_atan2 };

// The parameters of the application, after its three arrays.
enum Slot {
    first_size = operand_count,
    first_type = first_size + operand_count,
    work_slot = first_type + operand_count,
    operation_slot,
    number_side_slot,
    number_slot
};

// For operands of one dtype.
constexpr Family family_of(NineToothedBinaryOp op) {
    if (op == NINETOOTHED_OP_FLOOR_DIV || op == NINETOOTHED_OP_MOD) {
        return dividing;
    }
    if (op == NINETOOTHED_OP_POW || op == NINETOOTHED_OP_ATAN2) {
        return powers;
    }
    return is_comparison(op) ? comparing : alike;
}

int family_key(const Plan &plan) noexcept {
    const auto key = [](Family family, int size) { return 16 * family + size; };
    const int c = plan.dtypes[c_operand], a = plan.dtypes[a_operand], work = plan.work_type;
    const Family family = family_of(plan.op);
    const bool compares = family == comparing, is_costly = family == dividing || family == powers;
    // Only `universal` rounds an integer result into a float, or a float64 into 16 bits.
    const bool rounds_unusually =
        compares || !is_float(work) ? is_float(c) : work == NINETOOTHED_FLOAT64 && is_half(c);
    const int widest = std::max({4, core::data_type_size(work), plan.element_size(c_operand),
                                 plan.element_size(a_operand), plan.element_size(b_operand)});
    if (a == plan.dtypes[b_operand] && work == (is_half(a) ? NINETOOTHED_FLOAT32 : a) &&
        c == (compares ? NINETOOTHED_BOOL : a)) {
        return key(family, plan.element_size(a_operand));
    }
    if (rounds_unusually || (is_costly && widest == 8)) {
        return key(universal, 8);
    }
    return key(is_costly ? costly : mixed, widest);
}

// The kernels have no code for what another operator can do.
int kernel_operation(const Plan &plan, bool &swaps) noexcept {
    swaps = plan.op == NINETOOTHED_OP_GT || plan.op == NINETOOTHED_OP_GE;
    if (swaps) {
        return plan.op == NINETOOTHED_OP_GT ? NINETOOTHED_OP_LT : NINETOOTHED_OP_LE;
    }
    if (family_of(plan.op) == powers && plan.work_type == NINETOOTHED_FLOAT32 &&
        is_half(plan.dtypes[c_operand])) {
        return plan.op == NINETOOTHED_OP_POW ? quick_pow : quick_atan2;
    }
    if (plan.work_type == NINETOOTHED_BOOL) {
        switch (plan.op) {
        case NINETOOTHED_OP_ADD:
        case NINETOOTHED_OP_MAX:
            return NINETOOTHED_OP_OR;
        case NINETOOTHED_OP_MUL:
        case NINETOOTHED_OP_MIN:
            return NINETOOTHED_OP_AND;
        default:
            break;
        }
    }
    return plan.op;
}

NineToothedResult prepare(Plan &plan) noexcept {
    if (!ninetoothed_binary_gpu_operator()) {
        return core::fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED,
                          "the arrays are on cuda:%d, but this libninetoothed was built with "
                          "NINETOOTHED_CUDA_ARCHITECTURES off",
                          plan.device_index);
    }
    plan.emplace_prepared<int>() = family_key(plan);
    return NINETOOTHED_SUCCESS;
}

NineToothedResult launch(const Plan &plan, const Pointers &pointers, NineToothedStream stream) {
    const core::Operator *kernels;
    const core::Point *family;
    NINETOOTHED_TRY(core::Operator::open(ninetoothed_binary_gpu_operator(), kernels));
    NINETOOTHED_TRY(kernels->points.find(&plan.prepared<int>(), family));
    void *memory = __builtin_alloca(core::Call::memory_needed(*kernels, *family));
    const core::CallKey no_key(0);
    core::Call call(*kernels, *family, no_key, stream, memory);

    bool swaps;
    call.set_scalar(operation_slot, kernel_operation(plan, swaps));
    call.set_scalar(work_slot, plan.work_type);
    const int slots[] = {c_operand, swaps ? b_operand : a_operand, swaps ? a_operand : b_operand};
    call.set_scalar(number_side_slot, slots[plan.number.operand]);
    call.set_scalar(number_slot, static_cast<int64_t>(plan.number.bits));

    const char *const data[] = {pointers.c, pointers.a, pointers.b};
    core::Walk::Operand operands[operand_count];
    core::Strides strides[operand_count];
    core::Walk walk{operand_count, operands, strides, plan.walk.ndim, {}};
    std::copy_n(plan.walk.shape, walk.ndim, walk.shape);
    for (int operand = 0; operand < operand_count; ++operand) {
        const int size = plan.element_size(operand), slot = slots[operand];
        if (reinterpret_cast<uintptr_t>(data[operand]) & (size - 1)) {
            return core::fail(NINETOOTHED_BAD_PARAM,
                              "`%s` has an element at %p, but the GPU needs each %s at a multiple "
                              "of %d bytes",
                              operand_names[operand], static_cast<const void *>(data[operand]),
                              core::data_type_name(plan.dtypes[operand]), size);
        }
        operands[operand] = {slot, size, data[operand]};
        std::copy_n(plan.walk.strides[operand], walk.ndim, strides[operand]);
        call.set_scalar(first_size + slot, size);
        call.set_scalar(first_type + slot, plan.dtypes[operand]);
    }
    return call.run_planned(NINETOOTHED_CUDA, plan.device_index, walk);
}

NineToothedResult run(const Plan &plan, const Pointers &pointers,
                      NineToothedStream stream) noexcept {
    return core::without_exceptions([&] { return launch(plan, pointers, stream); });
}

} // namespace

const Device cuda_device = {prepare, run};

} // namespace ninetoothed::binary

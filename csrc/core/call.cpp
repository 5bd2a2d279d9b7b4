#include "core/call.hpp"

#include "core/array.hpp"
#include "core/error.hpp"
#include "core/scalar.hpp"

#include <algorithm>

namespace ninetoothed::core {

using Kind = Parameter::Kind;

NineToothedResult Call::run(const void *const *arguments) {
    const NineToothedArray *placed = nullptr;
    size_t placed_slot = 0;
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        if (parameter.kind != Kind::array) {
            NINETOOTHED_TRY(bind_scalar(slot, arguments[slot]));
            continue;
        }
        const auto *array = static_cast<const NineToothedArray *>(arguments[slot]);
        NINETOOTHED_TRY(bind_array(slot, *array));
        // An array that is only measured, and has no memory, is on no device.
        if (!parameter.touched && !array->data) {
            continue;
        }
        if (!placed) {
            placed = array;
            placed_slot = slot;
        } else if (array->device != placed->device || array->device_index != placed->device_index) {
            NINETOOTHED_TRY(
                check_same_device(name_of(placed_slot), *placed, name_of(slot), *array));
        }
    }
    const int device_type = placed ? placed->device : int{NINETOOTHED_CPU};
    queue_.index = device_type == NINETOOTHED_CPU ? 0 : placed->device_index;
    return dispatch(device_type, true);
}

NineToothedResult Call::launch(int device_type, const NineToothedTensor *const *tensors) {
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        const NineToothedTensor &tensor = *tensors[slot];
        int64_t &bits = registers_[program_.inputs[slot]];
        if (parameter.kind == Kind::array) {
            const int rank = static_cast<int>(parameter.shape.size());
            const auto *shape = reinterpret_cast<const int64_t *>(tensor.shape);
            NINETOOTHED_TRY(bind_array(
                slot, {tensor.data, device_type, parameter.dtype, rank, shape, tensor.strides, 0}));
        } else if (parameter.kind == Kind::constant) {
            bits = 0;
        } else if (!tensor.data) {
            return fail(NINETOOTHED_NULL_POINTER, "the scalar `%s` has NULL data", name_of(slot));
        } else if (parameter.dtype == NINETOOTHED_FLOAT32) {
            // By this convention a float32 is passed as a double.
            double value;
            std::memcpy(&value, tensor.data, sizeof value);
            NINETOOTHED_TRY(convert_scalar(name_of(slot), value, parameter.dtype, bits));
        } else {
            bits = read_scalar(tensor.data, parameter.dtype);
        }
    }
    return dispatch(device_type, false);
}

inline NineToothedResult Call::bind_array(size_t slot, const NineToothedArray &array) noexcept {
    ArrayLayout layout;
    NINETOOTHED_TRY(check_layout(name_of(slot), &array, layout));
    const auto address = reinterpret_cast<intptr_t>(array.data);
    const int size = data_type_size(array.dtype);
    const bool suspect = address == 0 || (address & (size - 1)) != 0;
    if (suspect && layout.element_count > 0 && specialization_.parameters[slot].touched) {
        NINETOOTHED_TRY(check_array(name_of(slot), &array, layout));
        if (device_of_type(array.device).needs_aligned_elements()) {
            return fail(NINETOOTHED_BAD_PARAM,
                        "`%s` starts at %p, but the GPU needs each %s at a multiple of %d bytes",
                        name_of(slot), array.data, data_type_name(array.dtype), size);
        }
    }
    int64_t *const input = registers_ + program_.inputs[slot];
    const int rank = array.ndim;
    input[0] = address;
    for (int axis = 0; axis < rank; ++axis) {
        input[1 + axis] = array.shape[axis];
        input[1 + rank + axis] = layout.strides[axis];
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Call::bind_scalar(size_t slot, const void *argument) noexcept {
    const Parameter &parameter = specialization_.parameters[slot];
    int64_t &bits = registers_[program_.inputs[slot]];
    if (parameter.kind == Kind::constant) {
        bits = 0;
        return NINETOOTHED_SUCCESS;
    }
    if (!argument) {
        return fail(NINETOOTHED_NULL_POINTER, "`%s` is NULL", name_of(slot));
    }
    switch (op_.record.slots[slot].type) {
    case Slot::Type::real:
        return convert_scalar(name_of(slot), *static_cast<const double *>(argument),
                              parameter.dtype, bits);
    case Slot::Type::integer:
        return convert_scalar(name_of(slot), *static_cast<const int64_t *>(argument),
                              parameter.dtype, bits);
    default:
        // An array at other points of the grid, and so an array of rank 0 here.
        const auto &array = *static_cast<const NineToothedArray *>(argument);
        if (array.device != NINETOOTHED_CPU || !array.data) {
            return fail(NINETOOTHED_BAD_PARAM,
                        "`%s` is a scalar here: pass one %s in CPU memory, with ndim 0",
                        name_of(slot), data_type_name(parameter.dtype));
        }
        bits = read_scalar(array.data, parameter.dtype);
        return NINETOOTHED_SUCCESS;
    }
}

NineToothedResult Call::dispatch(int device_type, bool checked) {
    const std::vector<Program::Choice> &choices = program_.choices[device_type];
    if (choices.empty()) {
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "%s was built without the %s back end",
                    op_.record.name.c_str(), device_names[device_type]);
    }
    if (program_.run(program_.programs.section, registers_) != Program::passed) {
        return refuse_shapes("the number of programs overflows 64 bits");
    }
    if (checked) {
        const int stopped = program_.run(program_.checks, registers_);
        if (stopped != Program::passed) {
            return refuse_check(stopped);
        }
    }
    if (registers_[program_.programs.registers[0]] <= 0) {
        if (op_.logs) {
            log(device_type, "had nothing to launch");
        }
        return NINETOOTHED_SUCCESS;
    }

    const Device &device = device_of_type(device_type);
    const EnteredQueue entered(device, queue_);
    NINETOOTHED_TRY(entered.result);
    const Operator::Loaded *loaded = nullptr;
    int stopped = Program::passed;
    for (const Program::Choice &choice : choices) {
        stopped = program_.run(choice.section, registers_);
        if (stopped == Program::passed) {
            NINETOOTHED_TRY(op_.find_kernel(choice.variant->kernel, queue_, loaded));
            if (loaded->kernel) {
                if (op_.logs) {
                    log(device_type, "took " + choice.variant->name);
                }
                return launch_parts(choice, *loaded->kernel);
            }
        }
        if (op_.logs) {
            log(device_type, "passed over " + describe_refusal(choice, stopped));
        }
    }
    return loaded ? device.refuse(op_.record.name.c_str(), loaded->code, queue_)
                  : refuse_variants(device_type, stopped);
}

NineToothedResult Call::launch_parts(const Program::Choice &choice, const Kernel &kernel) {
    int64_t grid[grid_rank];
    for (int axis = 0; axis < grid_rank; ++axis) {
        grid[axis] = registers_[choice.grid[axis]];
        if (grid[axis] <= 0) {
            return NINETOOTHED_SUCCESS;
        }
    }
    int64_t remaining = grid[0];
    if (remaining > max_programs && !choice.takes_first_program) {
        return refuse_shapes("one launch cannot have " + std::to_string(remaining) + " programs");
    }
    const int count = static_cast<int>(choice.arguments.size());
    auto *arguments = static_cast<uint64_t *>(__builtin_alloca(sizeof(uint64_t) * (count + 1)));
    while (remaining > 0) {
        for (int index = 0; index < count; ++index) {
            arguments[index] = static_cast<uint64_t>(registers_[choice.arguments[index]]);
        }
        grid[0] = std::min(remaining, max_programs);
        NINETOOTHED_TRY(kernel.launch(queue_, arguments, count, grid));
        registers_[program_.first_program] += grid[0];
        remaining -= grid[0];
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core

using namespace ninetoothed::core;

NineToothedResult ninetoothed_operator_run(const NineToothedOperator *op, NineToothedStream stream,
                                           const void *const *arguments, const int *keys) {
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        const Point *point;
        NINETOOTHED_TRY(Operator::open(op, opened));
        NINETOOTHED_TRY(opened->points.find(arguments, keys, point));
        void *memory = __builtin_alloca(Call::memory_needed(*opened, *point));
        return Call(*opened, *point, stream, memory).run(arguments);
    });
}

NineToothedResult ninetoothed_operator_launch(const NineToothedOperator *op, int32_t device,
                                              NineToothedStream stream,
                                              const NineToothedTensor *const *tensors,
                                              const int *keys) {
    if (device < 0 || device >= device_type_count) {
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "there is no device type %d", device);
    }
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        const Point *point;
        NINETOOTHED_TRY(Operator::open(op, opened));
        NINETOOTHED_TRY(opened->points.find(keys, point));
        void *memory = __builtin_alloca(Call::memory_needed(*opened, *point));
        return Call(*opened, *point, stream, memory).launch(device, tensors);
    });
}

#include "core/call.hpp"

#include "core/array.hpp"
#include "core/error.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <optional>

namespace ninetoothed::core {

using Kind = Parameter::Kind;

NineToothedResult Call::run(RunArguments arguments) {
    const NineToothedArray *placed = nullptr, *hollow = nullptr;
    size_t placed_slot = 0;
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        if (parameter.kind != Kind::array) {
            NINETOOTHED_TRY(arguments.scalar(op_.record, slot, parameter, *input(slot)));
            continue;
        }
        const NineToothedArray *array = arguments.array(slot);
        NINETOOTHED_TRY(bind_array(slot, *array));
        // An array that is only measured, and has no memory, is on no device.
        if (!parameter.touched && !array->data) {
            hollow = array->device == NINETOOTHED_CPU ? hollow : array;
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
    // If all are so, any device will do that there is code for.
    if (!placed && program_.choices[NINETOOTHED_CPU].empty()) {
        placed = hollow;
    }
    const int device_type = placed ? placed->device : int{NINETOOTHED_CPU};
    queue_.index = device_type == NINETOOTHED_CPU ? 0 : placed->device_index;
    return specialization_.broadcasts ? broadcast(device_type) : dispatch(device_type, true);
}

NineToothedResult Call::launch(LaunchArguments arguments) {
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        NINETOOTHED_TRY(parameter.kind == Kind::array
                            ? bind_array(slot, arguments.array(slot, parameter))
                            : arguments.scalar(op_.record, slot, parameter, *input(slot)));
    }
    const int device_type = arguments.device_type;
    return specialization_.broadcasts ? broadcast(device_type) : dispatch(device_type, false);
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
    int64_t *const values = input(slot);
    const int rank = array.ndim;
    values[0] = address;
    if (specialization_.broadcasts) {
        values[ArrayRegisters::rank] = rank;
    }
    for (int axis = 0; axis < rank; ++axis) {
        values[1 + axis] = array.shape[axis];
        values[1 + rank + axis] = layout.strides[axis];
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Call::dispatch(int device_type, bool checked) {
    if (program_.choices[device_type].empty()) {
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
    // Whoever plans a walk has dealt with overlap.
    return specialization_.broadcasts ? choose_and_launch(device_type)
                                      : launch_despite_overlap(device_type);
}

NineToothedResult Call::choose_and_launch(int device_type) {
    const std::vector<Program::Choice> &choices = program_.choices[device_type];
    const Device &device = device_of_type(device_type);
    const int given_index = queue_.index;
    std::optional<EnteredQueue> entered;
    if (pass_ == Pass::only) {
        NINETOOTHED_TRY(entered.emplace(device, queue_).result);
    }
    const Operator::Loaded *loaded = nullptr;
    int stopped = Program::passed;
    const TunedEntry *entry = nullptr;
    if (!specialization_.tuned.empty()) {
        entry =
            nearest_entry(specialization_, program_, registers_, device_type, queue_.architecture);
        if (op_.logs) {
            log(device_type, entry ? "chose " + entry->description : "was not tuned for it");
        }
    }
    std::optional<const char *> unmet_by_plan;
    // If the driver rejects what tuning chose, a second round tries the other candidates.
    const Operator::Loaded *rejected = nullptr;
    for (size_t turn = 0; turn < (rejected ? 2 : 1) * choices.size(); ++turn) {
        const bool is_first_round = turn < choices.size();
        const Program::Choice &choice = choices[is_first_round ? turn : turn - choices.size()];
        if (admits(entry, *choice.variant) != is_first_round) {
            continue;
        }
        if (choice.variant->planned && !unmet_by_plan) {
            unmet_by_plan = try_to_plan();
            if (*unmet_by_plan && op_.logs) {
                log(device_type,
                    std::string("passed over the planned variants, which need: ") + *unmet_by_plan);
            }
        }
        if (choice.variant->planned && *unmet_by_plan) {
            continue;
        }
        stopped = program_.run(choice.section, registers_);
        if (stopped == Program::passed) {
            NINETOOTHED_TRY(op_.find_kernel(choice.variant->kernel, queue_, loaded));
            if (loaded->kernel && pass_ == Pass::loading) {
                return NINETOOTHED_SUCCESS;
            }
            if (loaded->kernel) {
                if (op_.logs) {
                    log(device_type, "took " + choice.variant->name);
                }
                remember(choice, device, *loaded->kernel, given_index);
                return launch_parts(choice, *loaded->kernel);
            }
            rejected = loaded->is_rejected() ? loaded : rejected;
        }
        if (op_.logs && pass_ != Pass::loading) {
            log(device_type, "passed over " + describe_refusal(choice, stopped, loaded));
        }
    }
    return loaded ? op_.refuse(rejected ? *rejected : *loaded, queue_)
                  : refuse_variants(device_type, stopped);
}

void Call::remember(const Program::Choice &choice, const Device &device, const Kernel &kernel,
                    int given_index) const noexcept {
    const auto value_of = [this](Register place) { return registers_[place]; };
    const auto is_one_launch = [&](Register axis) {
        return value_of(axis) > 0 && value_of(axis) <= max_programs;
    };
    // Walks and copies depend on how the arrays overlap, which no key holds.
    if (specialization_.broadcasts || choice.variant->planned || has_copies_ ||
        rules_.arrays.size() > CallKey::max_arrays ||
        choice.arguments.size() > RecentCall::max_arguments ||
        !std::all_of(choice.grid, choice.grid + grid_rank, is_one_launch)) {
        return;
    }
    if (RecentCall *recent = RecentCall::make(key_)) {
        recent->specialization = &specialization_;
        recent->choice = &choice;
        recent->device = &device;
        recent->kernel = &kernel;
        recent->given_index = given_index;
        recent->index = queue_.index;
        std::transform(choice.grid, choice.grid + grid_rank, recent->grid, value_of);
        std::transform(choice.arguments.begin(), choice.arguments.end(), recent->arguments,
                       value_of);
        recent->rules = &rules_;
        for (const OverlapRules::Array &array : rules_.arrays) {
            const View view = view_of(array.slot);
            recent->places[array.position] = {*input(array.slot),
                                              view.ndim < 0 ? Span{} : span_of(view)};
        }
    }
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
    const int64_t longest = std::max({choice.takes_first_program ? 1 : grid[0], grid[1], grid[2]});
    if (longest > max_programs) {
        return refuse_shapes("one launch cannot have " + std::to_string(longest) + " programs");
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

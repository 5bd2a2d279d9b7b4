#include "core/call.hpp"

#include "core/array.hpp"
#include "core/error.hpp"
#include "core/function_call.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cinttypes>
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
    if (!placed && !program_.serves[NINETOOTHED_CPU]) {
        placed = hollow;
    }
    const int device_type = placed ? placed->device : int{NINETOOTHED_CPU};
    queue_.index = device_type == NINETOOTHED_CPU ? 0 : placed->device_index;
    return start(device_type, true);
}

NineToothedResult Call::launch(LaunchArguments arguments) {
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        NINETOOTHED_TRY(parameter.kind == Kind::array
                            ? bind_array(slot, arguments.array(slot, parameter))
                            : arguments.scalar(op_.record, slot, parameter, *input(slot)));
    }
    return start(arguments.device_type, false);
}

NineToothedResult Call::start(int device_type, bool checked) {
    return specialization_.broadcasts ? broadcast(device_type) : dispatch(device_type, checked);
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

NineToothedResult Call::bind_view(size_t slot, const NineToothedArray &view) noexcept {
    const std::vector<int64_t> &fixed = specialization_.parameters[slot].shape;
    for (size_t axis = 0; !specialization_.broadcasts && axis < fixed.size(); ++axis) {
        if (fixed[axis] != Parameter::any_size && fixed[axis] != view.shape[axis]) {
            return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                        "%s: `%s` has shape %s, but its size %zu must be %" PRId64, name(),
                        name_of(slot), format_sizes(view.shape, view.ndim).text, axis, fixed[axis]);
        }
    }
    return bind_array(slot, view);
}

NineToothedResult Call::check_arguments(bool checked) {
    if (program_.run(program_.programs.section, registers_) != Program::passed) {
        return refuse_shapes("the number of programs overflows 64 bits");
    }
    const int stopped = checked ? program_.run(program_.checks, registers_) : Program::passed;
    return stopped == Program::passed ? NINETOOTHED_SUCCESS : refuse_check(stopped);
}

NineToothedResult Call::dispatch(int device_type, bool checked) {
    if (!program_.serves[device_type]) {
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "%s was built without the %s back end",
                    name(), device_names[device_type]);
    }
    // Where a function's paths rest on its checks, not even `launch_<op>` skips them.
    if (!specialization_.paths.empty()) {
        return FunctionCall(*this, device_type).run(checked || !specialization_.optional_checks);
    }
    NINETOOTHED_TRY(check_arguments(checked));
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
    if (schedule_) {
        schedule_->settle(device, given_index, queue_);
    }
    if (program_.counts_processors) {
        registers_[program_.processors] = device.processors(queue_);
        if (schedule_) {
            schedule_->processors = static_cast<int>(registers_[program_.processors]);
        }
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
    std::optional<int> candidate;
    // If the driver rejects what tuning chose, a second round tries the other candidates.
    const Operator::Loaded *rejected = nullptr;
    for (size_t turn = 0; turn < (rejected ? 2 : 1) * choices.size(); ++turn) {
        const bool is_first_round = turn < choices.size();
        const Program::Choice &choice = choices[is_first_round ? turn : turn - choices.size()];
        if (admits(entry, choice.variant->candidate) != is_first_round) {
            continue;
        }
        if (program_.has_shortcuts[device_type] && candidate != choice.variant->candidate) {
            bool is_taken = false;
            candidate = choice.variant->candidate;
            NINETOOTHED_TRY(try_shortcuts(device_type, *candidate, is_taken));
            if (is_taken) {
                return NINETOOTHED_SUCCESS;
            }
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
    lacks_code_ = loaded != nullptr;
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
    if (!key_ || specialization_.broadcasts || choice.variant->planned || has_copies_ ||
        rules_.arrays.size() > CallKey::max_arrays ||
        choice.arguments.size() > RecentCall::max_arguments ||
        !std::all_of(choice.grid, choice.grid + grid_rank, is_one_launch)) {
        return;
    }
    int64_t grid[grid_rank], scratch_bytes;
    std::transform(choice.grid, choice.grid + grid_rank, grid, value_of);
    if (kernel.scratch_for(grid, scratch_bytes) != NINETOOTHED_SUCCESS || scratch_bytes > 0) {
        return;
    }
    if (RecentCall *recent = RecentCall::make(*key_)) {
        recent->specialization = &specialization_;
        recent->choice = &choice;
        recent->device = &device;
        recent->kernel = &kernel;
        recent->given_index = given_index;
        recent->index = queue_.index;
        recent->processors = program_.counts_processors ? int(registers_[program_.processors]) : 0;
        std::copy_n(grid, grid_rank, recent->grid);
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
        NINETOOTHED_TRY(
            schedule_ ? schedule_->add_launch(kernel, choice, specialization_, arguments, grid)
                      : launch_with_scratch(kernel, arguments, count, grid));
        registers_[program_.first_program] += grid[0];
        remaining -= grid[0];
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Call::launch_with_scratch(const Kernel &kernel, uint64_t *arguments, int count,
                                            const int64_t *grid) noexcept {
    int64_t bytes;
    NINETOOTHED_TRY(kernel.scratch_for(grid, bytes));
    if (bytes == 0) {
        return kernel.launch(queue_, arguments, count, grid);
    }
    // Only GPU kernels ask for any.
    const Device &device = device_of_type(NINETOOTHED_CUDA);
    void *memory;
    NINETOOTHED_TRY(device.allocate(queue_, bytes, memory));
    queue_.scratch = reinterpret_cast<uintptr_t>(memory);
    const NineToothedResult result = kernel.launch(queue_, arguments, count, grid);
    device.release(queue_, memory);
    return result;
}

} // namespace ninetoothed::core

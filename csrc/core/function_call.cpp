#include "core/function_call.hpp"

#include "core/error.hpp"
#include "core/tuning.hpp"

#include <algorithm>

namespace ninetoothed::core {
namespace {

// Whether the kernel's own rules on overlap give the result of reading every input first.
bool reads_before_it_writes(const Specialization &kernel) noexcept {
    const auto is_read_first = [](const Parameter &each) {
        const std::optional<Footprint> &own = each.footprint;
        return each.kind != Parameter::Kind::array || !each.touched ||
               (own && own->reach == Footprint::Reach::arranged && own->after.empty() &&
                own->looped.empty());
    };
    return kernel.broadcasts ||
           std::all_of(kernel.parameters.begin(), kernel.parameters.end(), is_read_first);
}

} // namespace

NineToothedResult FunctionCall::run(bool checked) {
    const Device &device = device_of_type(device_type_);
    Queue &queue = call_.queue_;
    const int given_index = queue.index;
    const EnteredQueue entered(device, queue);
    NINETOOTHED_TRY(entered.result);
    schedule_.settle(device, given_index, queue);
    schedule_.processors = device.processors(queue);
    call_.registers_[call_.program_.processors] = schedule_.processors;

    call_.find_what_is_apart();
    NINETOOTHED_TRY(call_.check_arguments(checked));

    const TunedEntry *entry = nearest_entry(call_.specialization_, call_.program_, call_.registers_,
                                            device_type_, queue.architecture);
    if (entry && call_.op_.logs) {
        call_.log(device_type_, "chose " + entry->description);
    }
    NINETOOTHED_TRY(choose_path(entry));
    const NineToothedResult result = follow_path();
    // If the driver rejects what tuning chose, the untuned paths get a turn.
    const std::vector<Path> &paths = call_.specialization_.paths;
    const auto is_untuned = [&](const Path &each) {
        return each.device == device_type_ && each.candidate == 0;
    };
    if (!lacks_code_ || path_->candidate == 0 ||
        std::none_of(paths.begin(), paths.end(), is_untuned)) {
        return result;
    }
    schedule_.go_back_to({});
    NINETOOTHED_TRY(choose_path(nullptr));
    return follow_path();
}

void FunctionCall::set_path(const Path &path, const Program::Values &values) {
    path_ = &path;
    numbers_.scalars.resize(parameters_.size());
    for (size_t slot = 0; slot < parameters_.size(); ++slot) {
        numbers_.scalars[slot] = *call_.input(slot);
    }
    numbers_.integers.clear();
    for (const Register place : values.registers) {
        numbers_.integers.push_back(call_.registers_[place]);
    }
    numbers_.reals.resize(path.reals.size());
    numbers_.work_out_reals(path, call_.specialization_);
    find_lives();
}

NineToothedResult FunctionCall::follow_path() {
    places_.clear();
    places_.reserve(lives_.size());
    for (size_t slot = 0; slot < parameters_.size(); ++slot) {
        const int base = is_shortcut() ? schedule_.bases[slot] : static_cast<int>(slot);
        places_.push_back({static_cast<uint64_t>(*call_.input(slot)), base});
    }
    NINETOOTHED_TRY(place_scratch());
    if (!is_shortcut()) {
        schedule_.follow(*path_);
        NINETOOTHED_TRY(separate_results());
    }
    const int64_t lasting_copies = schedule_.copies_in_use;
    for (const Step &step : path_->steps) {
        if (const NineToothedResult result = runs(step) ? add_step(step) : 0) {
            return fail(result, "%s, at step %td of %zu: %s", record_.name.c_str(),
                        &step - path_->steps.data() + 1, path_->steps.size(),
                        ninetoothed_last_error());
        }
        schedule_.copies_in_use = lasting_copies;
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult FunctionCall::choose_path(const TunedEntry *entry) {
    const std::vector<Path> &paths = call_.specialization_.paths;
    const Program &program = call_.program_;
    const int architecture = traced_architecture(paths, call_.queue_.architecture);
    const Guard *unmet = nullptr;
    for (size_t index = 0; index < paths.size(); ++index) {
        const Path &path = paths[index];
        if (path.device != device_type_ || !path.suits(architecture) ||
            !admits(entry, path.candidate)) {
            continue;
        }
        const Program::Values &values = program.paths[index];
        const int stopped = program.run(values.section, call_.registers_);
        if (stopped != Program::passed) {
            const Program::Failure failure = program.failure(stopped);
            if (failure.overflowed) {
                return call_.refuse_shapes("working out the sizes overflows 64 bits");
            }
            if (size_t(failure.condition) >= path.guards.size()) {
                return refuse(path, path.checks[failure.condition - path.guards.size()]);
            }
            unmet = &record_.guards[path.guards[failure.condition]];
            continue;
        }
        if (call_.op_.logs) {
            call_.log(device_type_, "took path " + std::to_string(index + 1));
        }
        set_path(path, values);
        return NINETOOTHED_SUCCESS;
    }
    if (entry) {
        return choose_path(nullptr);
    }
    if (unmet) {
        return call_.refuse_with(
            {0, "no path suits this call; the last needs: " + unmet->description, {}}, {},
            unmet->condition);
    }
    const Queue &queue = call_.queue_;
    return fail(NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                "%s cannot run on cuda:%d, which is sm_%d; add %d to CUDA_ARCHITECTURES",
                record_.name.c_str(), queue.index, queue.architecture, queue.architecture);
}

NineToothedResult FunctionCall::refuse(const Path &path, int position) const {
    const Check &check = record_.checks[position];
    const Program::Values &values = call_.program_.path_messages.at(position);
    if (call_.program_.run(values.section, call_.registers_) != Program::passed) {
        return call_.refuse_shapes("checking the sizes overflows 64 bits");
    }
    // A function raises because of the branch that it took last.
    const bool raises = record_.nodes[check.condition].operation == Node::Operation::constant;
    const int cause = raises && !path.guards.empty() ? record_.guards[path.guards.back()].condition
                                                     : check.condition;
    return call_.refuse_with(check, values, cause);
}

bool FunctionCall::runs(const Step &step) const noexcept {
    return !step.condition || values_[*step.condition] != 0;
}

FunctionCall::Owner FunctionCall::owner_of(int base) const noexcept {
    if (size_t(base) >= parameters_.size()) {
        const auto &substitute = path_->scratch[base - parameters_.size()].substitute;
        if (substitute && values_[substitute->condition] != 0) {
            const Owner owner = owner_of(substitute->parameter);
            // Unsigned, since a damaged record's offsets may overflow.
            const uint64_t offset = uint64_t(owner.offset) + uint64_t(values_[substitute->offset]);
            return {owner.base, static_cast<int64_t>(offset)};
        }
    }
    return {base, 0};
}

void FunctionCall::find_lives() {
    lives_.assign(parameters_.size() + path_->scratch.size(), {});
    for (size_t index = 0; index < path_->steps.size(); ++index) {
        const Step &step = path_->steps[index];
        const std::vector<Parameter> &uses = record_.specializations[step.callee].parameters;
        for (size_t slot = 0; runs(step) && slot < uses.size(); ++slot) {
            if (uses[slot].kind == Parameter::Kind::array && uses[slot].touched) {
                Life &life = lives_[owner_of(step.arguments[slot].base).base];
                life.last_step = static_cast<int>(index);
                life.first_step = std::min(life.first_step, life.last_step);
                life.written |= uses[slot].written;
            }
        }
    }
}

// The largest first, each in the lowest gap among those that are alive at the same time.
NineToothedResult FunctionCall::place_scratch() {
    struct Block {
        size_t scratch;
        int64_t begin, size;
    };
    const Life *const lives = lives_.data() + parameters_.size();
    std::vector<Block> blocks;
    blocks.reserve(path_->scratch.size());
    for (size_t scratch = 0; scratch < path_->scratch.size(); ++scratch) {
        const int64_t size = std::min(values_[path_->scratch[scratch].size], max_array_bytes + 1);
        if (lives[scratch].is_used() && size > 0) {
            blocks.push_back({scratch, 0, Schedule::align(size)});
        }
    }
    std::sort(blocks.begin(), blocks.end(), [](const Block &left, const Block &right) {
        return std::pair(-left.size, left.scratch) < std::pair(-right.size, right.scratch);
    });
    int64_t bytes = 0;
    // Those before `next` have been placed, and are kept in the order of their addresses.
    for (auto next = blocks.begin(); next != blocks.end(); ++next) {
        for (auto placed = blocks.begin(); placed != next; ++placed) {
            if (lives[placed->scratch].meets(lives[next->scratch]) &&
                placed->begin < next->begin + next->size) {
                next->begin = std::max(next->begin, placed->begin + placed->size);
            }
        }
        bytes = std::max(bytes, next->begin + next->size);
        if (bytes > max_array_bytes) {
            return call_.refuse_shapes("the scratch arrays would take more than 2^60 bytes");
        }
        const auto is_lower = [&](const Block &each) { return each.begin <= next->begin; };
        std::rotate(std::partition_point(blocks.begin(), next, is_lower), next, next + 1);
    }
    Place start = {Schedule::made_up_scratch, schedule_.scratch_base()};
    if (is_shortcut()) {
        // It may be a step of a function, whose own scratch has been placed already.
        void *memory;
        if (schedule_.reserve_copy(bytes, memory) != NINETOOTHED_SUCCESS) {
            return call_.refuse_shapes("the scratch arrays would take more than 2^60 bytes");
        }
        start = {reinterpret_cast<uintptr_t>(memory), schedule_.copies_base()};
    } else {
        schedule_.array_bytes = bytes;
    }
    places_.resize(lives_.size(), start);
    for (const Block &block : blocks) {
        places_[parameters_.size() + block.scratch].address += block.begin;
    }
    return NINETOOTHED_SUCCESS;
}

// In Python, the arrays that a function returns have memory of their own, so a call must give the
// same values wherever they lie. The other parameters share memory just as they would in Python.
NineToothedResult FunctionCall::separate_results() {
    const char *name = record_.name.c_str();
    const auto view_of = [&](size_t slot) {
        // A result that no step writes is an input that the caller has passed again.
        const bool counts = lives_[slot].is_used() || parameters_[slot].returned;
        return counts ? call_.view_of(static_cast<int>(slot)) : View{nullptr, 0, -1, {}, {}};
    };
    for (size_t slot = 0; slot < parameters_.size(); ++slot) {
        const View result = view_of(slot);
        if (!parameters_[slot].returned || result.ndim < 0) {
            continue;
        }
        if (lives_[slot].written && repeats_an_element(result)) {
            return call_.refuse_repeats(slot, result);
        }
        for (size_t other = 0; other < parameters_.size(); ++other) {
            const View view = view_of(other);
            const bool is_result = parameters_[other].returned;
            const bool is_written = lives_[other].written || is_result;
            if (other == slot || view.ndim < 0 || places_[other].base != static_cast<int>(other) ||
                !share_memory(result, view, is_written)) {
                continue;
            }
            // A function that works in place, and returns that array, may be given it twice.
            const bool is_in_place = !is_result && are_identical(result, view);
            if ((!is_written || is_in_place) && may_overwrite(slot, other)) {
                continue;
            }
            if (is_written) {
                return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                            "%s: the outputs `%s` and `%s` overlap, so an element would be "
                            "written twice; give each its own memory",
                            name, call_.name_of(slot), call_.name_of(other));
            }
            InputCopy copy(device_type_, call_.queue_, &schedule_);
            NINETOOTHED_TRY(copy.duplicate(view, static_cast<int>(other)));
            places_[other] = {reinterpret_cast<uintptr_t>(copy.data()), schedule_.copies_base()};
            if (call_.op_.logs) {
                call_.log(device_type_, std::string("copied ") + call_.name_of(other) +
                                            ", which overlaps an output");
            }
        }
    }
    return NINETOOTHED_SUCCESS;
}

// Whether the function is done with a parameter by the time that it writes a result.
bool FunctionCall::may_overwrite(size_t result, size_t other) const noexcept {
    const int first = lives_[result].first_step, last = lives_[other].last_step;
    return last < first ||
           (last == first &&
            reads_before_it_writes(record_.specializations[path_->steps[first].callee]));
}

NineToothedResult FunctionCall::add_step(const Step &step) {
    const Operator &op = call_.op_;
    const std::vector<Parameter> &parameters = record_.specializations[step.callee].parameters;
    void *memory = __builtin_alloca(op.programs[step.callee].register_bytes());
    Call call(op, call_.point_, step.callee, schedule_, call_.queue_.stream, memory);
    call.queue_.index = call_.queue_.index;
    schedule_.step = &step;
    schedule_.bases.resize(parameters.size());
    for (size_t slot = 0; slot < parameters.size(); ++slot) {
        const StepArgument &argument = step.arguments[slot];
        const char *name = call.name_of(slot);
        const int dtype = parameters[slot].dtype;
        *call.input(slot) = 0;
        if (parameters[slot].kind == Parameter::Kind::scalar) {
            NINETOOTHED_TRY(numbers_.convert(argument, name, dtype, *call.input(slot)));
            if (!is_shortcut() && call.program_.inspected.count(static_cast<int>(slot)) > 0) {
                schedule_.depend_on(argument);
            }
        } else if (argument.kind == StepArgument::Kind::view) {
            const Owner owner = owner_of(argument.base);
            const Place &place = places_[owner.base];
            const int64_t *const offset = &values_[argument.position], *const shape = offset + 1;
            const NineToothedArray view = {
                reinterpret_cast<void *>(place.address + owner.offset + *offset),
                device_type_,
                dtype,
                argument.rank,
                shape,
                shape + argument.rank,
                call.queue_.index};
            schedule_.bases[slot] = place.base;
            NINETOOTHED_TRY(call.bind_view(slot, view));
        }
    }
    const NineToothedResult result = call.start(device_type_, true);
    lacks_code_ = call.lacks_code_;
    return result;
}

} // namespace ninetoothed::core

#include "core/schedule.hpp"

#include "core/error.hpp"
#include "core/operator.hpp"
#include "core/scalar.hpp"

#include <algorithm>
#include <cinttypes>

namespace ninetoothed::core {
namespace {

// Arrays that fit in any real memory take far fewer. Others would fill the host's with a schedule.
constexpr size_t most_actions = 1 << 16;

uint64_t aligned(const void *memory) noexcept {
    constexpr uint64_t mask = Schedule::alignment - 1;
    return (reinterpret_cast<uintptr_t>(memory) + mask) & ~mask;
}

} // namespace

void Schedule::start(const Specialization &specialization, const Program &program,
                     const int64_t *values) {
    specialization_ = &specialization;
    path_ = nullptr;
    step = nullptr;
    fixed_scalars_.assign(program.inspected.begin(), program.inspected.end());
    const size_t count = specialization.parameters.size();
    values_.assign(values, values + count);
    values_.insert(values_.end(), {made_up_scratch, made_up_copies});
    bases.clear();
    scalars_.clear();
    for (const Parameter &parameter : specialization.parameters) {
        const int slot = static_cast<int>(bases.size());
        bases.push_back(slot);
        if (parameter.kind == Parameter::Kind::scalar) {
            scalars_.push_back(slot);
        }
    }
    arrays_.clear();
    pairs_.clear();
    device_ = nullptr;
    processors = 0;
    is_in_shortcut = false;
    go_back_to({});
}

Schedule::Mark Schedule::mark() const noexcept {
    return {actions_.size(), arguments_.size(), addresses_.size(), numbers_.size(),
            array_bytes,     copies_in_use,     kernel_bytes_,     copy_bytes_};
}

void Schedule::go_back_to(const Mark &mark) noexcept {
    actions_.resize(mark.actions);
    arguments_.resize(mark.arguments);
    addresses_.resize(mark.addresses);
    numbers_.resize(mark.numbers);
    array_bytes = mark.array_bytes;
    copies_in_use = mark.copies_in_use;
    kernel_bytes_ = mark.kernel_bytes;
    copy_bytes_ = mark.copy_bytes;
}

void Schedule::settle(const Device &device, int given_index, const Queue &queue) noexcept {
    if (!device_) {
        device_ = &device;
        given_index_ = given_index;
        index_ = queue.index;
    }
}

NineToothedResult Schedule::reserve_copy(int64_t bytes, void *&memory) noexcept {
    if (bytes > max_array_bytes - copies_in_use) {
        return NINETOOTHED_INSUFFICIENT_WORKSPACE;
    }
    memory = reinterpret_cast<void *>(made_up_copies + copies_in_use);
    copies_in_use += align(bytes);
    copy_bytes_ = std::max(copy_bytes_, copies_in_use);
    return NINETOOTHED_SUCCESS;
}

void Schedule::add_address(size_t argument, int base) {
    addresses_.push_back({static_cast<int>(argument), base, arguments_[argument] - values_[base]});
}

void Schedule::add_copy(const void *to, int from_base, const void *from, int64_t bytes) {
    const size_t first = arguments_.size();
    actions_.push_back({nullptr, static_cast<int>(first), 3, {}});
    arguments_.insert(arguments_.end(), {reinterpret_cast<uintptr_t>(to),
                                         reinterpret_cast<uintptr_t>(from), uint64_t(bytes)});
    add_address(first, copies_base());
    add_address(first + 1, from_base);
}

NineToothedResult Schedule::add_launch(const Kernel &kernel, const Program::Choice &choice,
                                       const Specialization &specialization,
                                       const uint64_t *arguments, const int64_t *grid) {
    if (actions_.size() >= most_actions) {
        return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                    "the arrays are so large that the call would take more than %zu launches",
                    most_actions);
    }
    int64_t bytes;
    NINETOOTHED_TRY(kernel.scratch_for(grid, bytes));
    kernel_bytes_ = std::max(kernel_bytes_, align(bytes));
    const int first = static_cast<int>(arguments_.size());
    const int count = static_cast<int>(choice.arguments.size());
    actions_.push_back({&kernel, first, count, {grid[0], grid[1], grid[2]}});
    arguments_.insert(arguments_.end(), arguments, arguments + count);
    for (const auto &[argument, slot] : choice.moved) {
        if (specialization.parameters[slot].kind == Parameter::Kind::array) {
            add_address(first + argument, bases[slot]);
        }
    }
    for (const auto &[argument, slot] : choice.passed_whole) {
        const Parameter &parameter = specialization.parameters[slot];
        if (parameter.kind == Parameter::Kind::array) {
            add_address(first + argument, bases[slot]);
        } else if (parameter.kind == Parameter::Kind::scalar && !is_in_shortcut) {
            const StepArgument *source = step ? &step->arguments[slot] : nullptr;
            numbers_.push_back({first + argument, source, slot, parameter.dtype});
        }
    }
    return NINETOOTHED_SUCCESS;
}

void Schedule::add_array(int slot, Span span, bool matters) {
    const int position = static_cast<int>(arrays_.size());
    arrays_.push_back({slot, span, matters});
    for (int other = 0; other < position; ++other) {
        if (matters || arrays_[other].matters) {
            Pair &pair = pairs_.emplace_back(Pair{other, position, false});
            pair.met = spans_meet(arrays_[other].span, span, distance(pair, values_.data()));
        }
    }
}

int64_t Schedule::distance(const Pair &pair, const int64_t *values) const noexcept {
    return static_cast<int64_t>(uint64_t(values[arrays_[pair.second].slot]) -
                                values[arrays_[pair.first].slot]);
}

void Schedule::depend_on_scalars() {
    fixed_scalars_.assign(scalars_.begin(), scalars_.end());
}

void Schedule::depend_on(const StepArgument &number) {
    if (number.kind == StepArgument::Kind::scalar) {
        fixed_scalars_.push_back(number.position);
    } else if (number.kind == StepArgument::Kind::real) {
        depend_on_scalars();
    }
}

bool Schedule::put_in_scalars(const int64_t *values) noexcept {
    for (const int slot : scalars_) {
        values_[slot] = values[slot];
    }
    if (path_) {
        std::copy_n(values, path_numbers.scalars.size(), path_numbers.scalars.begin());
        path_numbers.work_out_reals(*path_, *specialization_);
    }
    for (const Number &number : numbers_) {
        int64_t bits = number.source ? 0 : values[number.slot];
        // Making the schedule again gives the message.
        if (number.source &&
            path_numbers.convert(*number.source, "", number.dtype, bits) != NINETOOTHED_SUCCESS) {
            return false;
        }
        arguments_[number.argument] = static_cast<uint64_t>(bits);
    }
    return true;
}

bool Schedule::adapt(const int64_t *values) noexcept {
    const auto is_same = [&](int slot) { return values[slot] == values_[slot]; };
    const auto lies_as_before = [&](const Pair &pair) {
        const int64_t now = distance(pair, values);
        return pair.met ? now == distance(pair, values_.data())
                        : !spans_meet(arrays_[pair.first].span, arrays_[pair.second].span, now);
    };
    return std::all_of(pairs_.begin(), pairs_.end(), lies_as_before) &&
           (std::all_of(scalars_.begin(), scalars_.end(), is_same) ||
            (std::all_of(fixed_scalars_.begin(), fixed_scalars_.end(), is_same) &&
             put_in_scalars(values)));
}

NineToothedResult Schedule::check_workspace(const Record &record, const void *workspace,
                                            const int64_t *values) const noexcept {
    const Span used = {0, static_cast<int64_t>(workspace_size())};
    for (const Array &array : arrays_) {
        const auto *data = reinterpret_cast<const void *>(values[array.slot]);
        if (used.end > 0 && spans_meet(used, array.span, bytes_between(workspace, data))) {
            return fail(NINETOOTHED_BAD_PARAM,
                        "%s: the workspace overlaps `%s`; give it memory of its own",
                        record.name.c_str(), record.slots[array.slot].name.c_str());
        }
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Schedule::run(const Record &record, NineToothedStream stream,
                                const int64_t *values, void *workspace) noexcept {
    if (!device_) {
        return NINETOOTHED_SUCCESS;
    }
    Queue queue{stream, given_index_};
    const EnteredQueue entered(*device_, queue);
    NINETOOTHED_TRY(entered.result);
    if (queue.index != index_ || (processors != 0 && processors != device_->processors(queue))) {
        return outdated;
    }
    if (workspace) {
        NINETOOTHED_TRY(check_workspace(record, workspace, values));
    }
    int wakings = 0;
    for (const Action &action : actions_) {
        if (action.kernel) {
            NINETOOTHED_TRY(action.kernel->admit(action.grid));
            wakings += action.kernel->wakes_threads(action.grid);
        }
    }

    const size_t lacking = workspace ? 0 : workspace_size();
    void *own = nullptr;
    if (lacking > 0) {
        const NineToothedResult result = device_->allocate(queue, lacking, own);
        if (result == NINETOOTHED_INSUFFICIENT_WORKSPACE) {
            return fail(result, "%s: %zu bytes of scratch memory could not be allocated",
                        record.name.c_str(), lacking);
        }
        NINETOOTHED_TRY(result);
    }
    NineToothedResult result = NINETOOTHED_SUCCESS;
    auto all = [&] { result = queue_all(queue, values, aligned(workspace ? workspace : own)); };
    if (wakings > 0 && actions_.size() > 1) {
        device_->keep_threads_ready([](void *call) { (*static_cast<decltype(all) *>(call))(); },
                                    &all);
    } else {
        all();
    }
    if (own) {
        device_->release(queue, own);
    }
    return result;
}

NineToothedResult Schedule::queue_all(Queue &queue, const int64_t *values,
                                      uint64_t scratch) noexcept {
    const uint64_t copies = scratch + scratch_bytes();
    const int parameter_count = scratch_base();
    for (const Address &address : addresses_) {
        const uint64_t base = address.base < parameter_count    ? values[address.base]
                              : address.base == parameter_count ? scratch
                                                                : copies;
        arguments_[address.argument] = base + address.distance;
    }
    queue.scratch = kernel_bytes_ > 0 ? scratch + array_bytes : 0;
    for (const Action &action : actions_) {
        uint64_t *const own = arguments_.data() + action.first_argument;
        NINETOOTHED_TRY(action.kernel
                            ? action.kernel->launch(queue, own, action.argument_count, action.grid)
                            : device_->copy(queue, reinterpret_cast<void *>(own[0]),
                                            reinterpret_cast<void *>(own[1]), own[2]));
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core

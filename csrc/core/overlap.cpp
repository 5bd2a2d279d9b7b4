// A call whose arrays may share memory: it runs as it is, runs on copies of inputs, or is refused.
#include "core/call.hpp"
#include "core/error.hpp"

#include <algorithm>

namespace ninetoothed::core {

using Verdict = OverlapRules::Verdict;

View Call::view_of(int slot) const noexcept {
    const Parameter &parameter = specialization_.parameters[slot];
    const int rank = static_cast<int>(parameter.shape.size());
    const int64_t *const own = input(slot), *const shape = own + 1;
    const bool is_empty = std::find(shape, shape + rank, 0) != shape + rank;
    return {reinterpret_cast<const void *>(*own), data_type_size(parameter.dtype),
            is_empty ? -1 : rank, shape, shape + rank};
}

void Call::find_what_is_apart() noexcept {
    const std::vector<Parameter> &parameters = specialization_.parameters;
    for (const auto &[slot, place] : program_.apart) {
        const View own = view_of(slot);
        for (int other = 0; own.data && own.ndim >= 0 && other < int(parameters.size()); ++other) {
            if (other != slot && parameters[other].kind == Parameter::Kind::array &&
                parameters[other].touched) {
                const View view = view_of(other);
                registers_[place] &= view.ndim < 0 || !share_memory(own, view);
            }
        }
    }
}

NineToothedResult Call::launch_despite_overlap(int device_type) {
    const size_t count = rules_.arrays.size();
    auto *views = static_cast<View *>(__builtin_alloca(count * sizeof(View) + 1));
    bool *copied = static_cast<bool *>(__builtin_alloca(count + 1));
    auto *shared_with = static_cast<int *>(__builtin_alloca(count * sizeof(int) + 1));
    for (const OverlapRules::Array &array : rules_.arrays) {
        views[array.position] = view_of(array.slot);
        copied[array.position] = false;
        shared_with[array.position] = -1;
    }
    for (const OverlapRules::Array &array : rules_.arrays) {
        const View &view = views[array.position];
        if (array.needs_distinct_elements && view.ndim > 0 && repeats_an_element(view)) {
            NINETOOTHED_TRY(check_repeats(views, array));
        }
    }

    const int64_t programs = registers_[program_.programs.registers[0]];
    for (const OverlapRules::Pair &pair : rules_.pairs) {
        const int position = pair.other.position;
        const View &output = views[pair.output.position], &other = views[position];
        if (output.ndim < 0 || other.ndim < 0 || !share_memory(output, other, pair.both_filled)) {
            continue;
        }
        switch (OverlapRules::judge(pair, output, other, programs)) {
        case Verdict::refuse:
            return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                        "%s: the outputs `%s` and `%s` overlap, so an element would be written "
                        "twice; give each its own memory",
                        name(), name_of(pair.output.slot), name_of(pair.other.slot));
        case Verdict::copy:
            copied[position] = has_copies_ = true;
            break;
        case Verdict::share:
            shared_with[position] = pair.output.slot;
            relies_on_overlap_ = true;
            break;
        case Verdict::harmless:
            break;
        }
        if (copied[position] && shared_with[position] >= 0) {
            return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                        "%s: `%s` overlaps two outputs. It may be read after `%s` is written, so "
                        "it cannot be copied out of the other's way; pass a copy of it",
                        name(), name_of(pair.other.slot), name_of(shared_with[position]));
        }
    }
    // Copies must not be queued before it is known whether the call needs a schedule.
    if (has_copies_ && !schedule_ && program_.has_shortcuts[device_type]) {
        return needs_schedule;
    }
    return has_copies_ ? launch_on_copies(device_type, views, copied, 0)
                       : choose_and_launch(device_type);
}

// An output may repeat an element only if the same value is stored there each time.
NineToothedResult Call::check_repeats(const View *views, const OverlapRules::Array &array) const {
    const View &output = views[array.position];
    int64_t shape[max_ndim];
    bool same_values = rules_.elementwise && !specialization_.parameters[array.slot].read;
    for (int axis = 0; axis < output.ndim; ++axis) {
        const bool is_stretched = output.shape[axis] > 1 && output.strides[axis] == 0;
        shape[axis] = is_stretched ? 1 : output.shape[axis];
        for (const OverlapRules::Array &each : rules_.arrays) {
            const View &view = views[each.position];
            if (is_stretched && specialization_.parameters[each.slot].read) {
                same_values &= std::equal(output.shape, output.shape + output.ndim, view.shape,
                                          view.shape + std::max(view.ndim, 0)) &&
                               view.strides[axis] == 0;
            }
        }
    }
    View squeezed = output;
    squeezed.shape = shape;
    if (same_values && !repeats_an_element(squeezed)) {
        return NINETOOTHED_SUCCESS;
    }
    return refuse_repeats(array.slot, output);
}

NineToothedResult Call::launch_on_copies(int device_type, const View *views, const bool *copied,
                                         size_t next) {
    next = std::find(copied + next, copied + rules_.arrays.size(), true) - copied;
    if (next == rules_.arrays.size()) {
        return choose_and_launch(device_type);
    }
    const int slot = rules_.arrays[next].slot;
    InputCopy copy(device_type, queue_, schedule_);
    const int base =
        schedule_ ? std::exchange(schedule_->bases[slot], schedule_->copies_base()) : 0;
    NINETOOTHED_TRY(copy.duplicate(views[next], base));
    *input(slot) = reinterpret_cast<intptr_t>(copy.data());
    if (op_.logs) {
        log(device_type, std::string("copied ") + name_of(slot) + ", which overlaps an output");
    }
    return launch_on_copies(device_type, views, copied, next + 1);
}

} // namespace ninetoothed::core

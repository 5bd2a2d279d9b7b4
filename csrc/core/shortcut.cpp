// A kernel's shortcuts. They only ever speed a call up: whatever stands in the way of one sends the
// call on to the next, and at last to the kernel's variants.
#include "core/error.hpp"
#include "core/function_call.hpp"

#include <utility>

namespace ninetoothed::core {

NineToothedResult Call::try_shortcuts(int device_type, int candidate, bool &is_taken) {
    const std::vector<Path> &paths = specialization_.shortcuts;
    const int architecture = traced_architecture(paths, queue_.architecture);
    find_what_is_apart();
    for (size_t index = 0; index < paths.size() && !is_taken; ++index) {
        const Path &path = paths[index];
        if (path.device != device_type || path.candidate != candidate ||
            !path.suits(architecture) ||
            program_.run(program_.paths[index].section, registers_) != Program::passed) {
            continue;
        }
        if (!schedule_) {
            if (RecentCall *recent = RecentCall::make(*key_)) {
                recent->kernel = nullptr;
            }
            return needs_schedule;
        }
        NINETOOTHED_TRY(
            FunctionCall(*this, device_type).take_shortcut(path, program_.paths[index], is_taken));
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult FunctionCall::take_shortcut(const Path &path, const Program::Values &values,
                                              bool &is_taken) {
    const auto log = [&](const char *event, const char *reason) {
        if (call_.op_.logs) {
            const auto number = &path - call_.specialization_.shortcuts.data() + 1;
            call_.log(device_type_,
                      event + std::to_string(number) + (*reason ? ": " : "") + reason);
        }
    };
    set_path(path, values);
    if (!survives_overlap()) {
        log("passed over shortcut ", "it would write over an array that it still needs");
        return NINETOOTHED_SUCCESS;
    }
    log("took shortcut ", "");

    // If the kernel is itself a step, these belong to that step.
    const Schedule::Mark mark = schedule_.mark();
    const std::vector<int> bases = schedule_.bases;
    const Step *const step = schedule_.step;
    const bool was_in_shortcut = std::exchange(schedule_.is_in_shortcut, true);
    const NineToothedResult result = follow_path();
    schedule_.is_in_shortcut = was_in_shortcut;
    schedule_.step = step;
    schedule_.bases = bases;

    if (result == NINETOOTHED_SUCCESS) {
        schedule_.depend_on_scalars();
        is_taken = true;
    } else if (lacks_code_ || result == NINETOOTHED_BAD_TENSOR_SHAPE ||
               result == NINETOOTHED_BAD_TENSOR_STRIDES || result == NINETOOTHED_BAD_PARAM ||
               result == NINETOOTHED_NOT_IMPLEMENTED) {
        log("gave up shortcut ", ninetoothed_last_error());
        schedule_.go_back_to(mark);
        return NINETOOTHED_SUCCESS;
    }
    return result;
}

// The kernel's own rules have copied each input that they found in the way of an output. What
// overlap is left is harmless to the kernel, but steps run in another order.
bool FunctionCall::survives_overlap() const noexcept {
    for (size_t output = 0; output < parameters_.size(); ++output) {
        for (size_t other = 0; lives_[output].written && other < parameters_.size(); ++other) {
            if (other == output || !lives_[other].is_used()) {
                continue;
            }
            const View written = call_.view_of(int(output)), view = call_.view_of(int(other));
            if (written.ndim < 0 || view.ndim < 0 || !share_memory(written, view)) {
                continue;
            }
            const bool is_done_with = lives_[other].last_step <= lives_[output].first_step;
            if (lives_[other].written || !are_identical(written, view) || !is_done_with) {
                return false;
            }
        }
    }
    return !call_.relies_on_overlap_;
}

} // namespace ninetoothed::core

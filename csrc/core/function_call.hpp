// A call of an operator function, or of a kernel's shortcut, whose arguments are bound: it finds
// the path, places the scratch arrays, and adds each step to the schedule.
#pragma once

#include "core/call.hpp"

namespace ninetoothed::core {

class FunctionCall {
public:
    FunctionCall(Call &call, int device_type) noexcept
        : call_(call), schedule_(*call.schedule_), record_(call.op_.record),
          parameters_(call.specialization_.parameters), device_type_(device_type),
          numbers_(is_shortcut() ? own_numbers_ : schedule_.path_numbers) {}

    NineToothedResult run(bool checked);

    // In shortcut.cpp. Its guards have just held, and `values` says where its values lie. If it
    // turns out not to suit the call, the schedule is as before, and `is_taken` is left alone.
    NineToothedResult take_shortcut(const Path &path, const Program::Values &values,
                                    bool &is_taken);

private:
    // Where a parameter or a scratch array lies, and in which of the schedule's bases.
    struct Place {
        uint64_t address;
        int base;
    };

    // The steps that read or write a parameter or a scratch array.
    struct Life {
        int first_step = INT32_MAX, last_step = -1;
        bool written = false;

        bool is_used() const noexcept { return last_step >= 0; }
        bool meets(const Life &other) const noexcept {
            return first_step <= other.last_step && other.first_step <= last_step;
        }
    };

    // Whose memory a view's base is, and how many bytes into that it starts.
    struct Owner {
        int base;
        int64_t offset;
    };

    bool is_shortcut() const noexcept { return call_.specialization_.paths.empty(); }
    // Sets `path_` and `values_`. With no entry, it tries the untuned paths.
    NineToothedResult choose_path(const TunedEntry *entry);
    [[gnu::cold]] NineToothedResult refuse(const Path &path, int check) const;
    void set_path(const Path &path, const Program::Values &values);
    NineToothedResult follow_path();
    // In shortcut.cpp.
    bool survives_overlap() const noexcept;
    bool runs(const Step &step) const noexcept;
    Owner owner_of(int base) const noexcept;
    void find_lives();
    NineToothedResult place_scratch();
    NineToothedResult separate_results();
    bool may_overwrite(size_t result, size_t other) const noexcept;
    NineToothedResult add_step(const Step &step);

    Call &call_;
    Schedule &schedule_;
    const Record &record_;
    const std::vector<Parameter> &parameters_;
    const int device_type_;
    const Path *path_ = nullptr;
    // A function's stay in the schedule, which can then take other scalars.
    PathNumbers own_numbers_, &numbers_;
    const std::vector<int64_t> &values_ = numbers_.integers;
    // For each parameter, and then each scratch array.
    std::vector<Place> places_;
    std::vector<Life> lives_;
    // Whether a step failed for want of code that runs on this device.
    bool lacks_code_ = false;
};

} // namespace ninetoothed::core

// A call of an operator function whose arguments are bound: it finds the path, places the scratch
// arrays, and adds each step to the schedule.
#pragma once

#include "core/call.hpp"

namespace ninetoothed::core {

class FunctionCall {
public:
    FunctionCall(Call &call, int device_type) noexcept
        : call_(call), schedule_(*call.schedule_), record_(call.op_.record),
          parameters_(call.specialization_.parameters), device_type_(device_type) {}

    NineToothedResult run();

private:
    // Where a parameter or a scratch array lies, and in which of the schedule's bases.
    struct Place {
        uint64_t address;
        int base;
    };

    // Sets `path_` and `values_`.
    NineToothedResult choose_path();
    void work_out_reals();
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
    std::vector<int64_t> values_;
    std::vector<double> reals_;
    std::vector<Place> places_;
};

} // namespace ninetoothed::core

#include "binary/cpu/float_mode.hpp"
#include "binary/cpu/schedule.hpp"

#include <utility>

namespace ninetoothed::binary {
namespace {

NineToothedResult prepare(Plan &plan) noexcept {
    make_schedule(plan, plan.emplace_prepared<Schedule>());
    return NINETOOTHED_SUCCESS;
}

NineToothedResult run(const Plan &plan, const Pointers &operands, NineToothedStream) noexcept {
    const Schedule &schedule = plan.prepared<Schedule>();
    Pointers pointers = operands;
    if (schedule.a.operand != a_operand) {
        std::swap(pointers.a, pointers.b);
    }
    if (schedule.single_run) {
        const DefaultFloatMode float_mode;
        schedule.kernel.run(pointers.c, pointers.a, pointers.b, plan.element_count,
                            {{1, 0}, {1, 0}, false, plan.custom ? plan.custom->context : nullptr});
    } else {
        run_tiles(plan, schedule, pointers);
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace

const Device cpu_device = {prepare, run};

} // namespace ninetoothed::binary

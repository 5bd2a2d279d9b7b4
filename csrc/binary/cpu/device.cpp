#include "binary/cpu/float_mode.hpp"
#include "binary/cpu/schedule.hpp"
#include "core/error.hpp"

#include <cinttypes>
#include <cstdlib>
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

NineToothedResult allocate(const Plan &, int64_t bytes, NineToothedStream, void *&memory) noexcept {
    memory = std::malloc(bytes);
    if (memory == nullptr) {
        return core::fail(NINETOOTHED_INSUFFICIENT_WORKSPACE,
                          "an input overlaps the output, and the %" PRId64
                          " bytes for a copy of it could not be allocated",
                          bytes);
    }
    return NINETOOTHED_SUCCESS;
}

void release(const Plan &, void *memory, NineToothedStream) noexcept {
    std::free(memory);
}

} // namespace

const Device cpu_device = {prepare, run, allocate, release};

} // namespace ninetoothed::binary

#include "binary/cpu/float_mode.hpp"
#include "binary/cpu/schedule.hpp"
#include "cpu/threads.hpp"

#include <algorithm>
#include <utility>

namespace ninetoothed::binary {
namespace {

NineToothedResult prepare(Plan &plan) noexcept {
    make_schedule(plan, plan.emplace_prepared<Schedule>());
    return NINETOOTHED_SUCCESS;
}

void run_flat(const Plan &plan, const Kernel &kernel, const Pointers &pointers) noexcept {
    // Threads share whole pieces, so that two seldom write to one cache line.
    constexpr int64_t piece = 1024;
    const int64_t count = plan.element_count;
    const auto run_pieces = [&](int64_t begin, int64_t end, int) {
        const DefaultFloatMode float_mode;
        const int64_t first = begin * piece;
        kernel.run(pointers.c + first * kernel.c_size, pointers.a + first * kernel.a_size,
                   pointers.b + first * kernel.b_size, std::min(end * piece, count) - first,
                   {{1, 0}, {1, 0}, false, plan.custom ? plan.custom->context : nullptr});
    };
    cpu::parallel_for((count + piece - 1) / piece, cpu::thread_count(count, kernel.cost),
                      run_pieces);
}

NineToothedResult run(const Plan &plan, const Pointers &operands, NineToothedStream) noexcept {
    const Schedule &schedule = plan.prepared<Schedule>();
    Pointers pointers = operands;
    if (schedule.a.operand != a_operand) {
        std::swap(pointers.a, pointers.b);
    }
    if (schedule.single_run) {
        run_flat(plan, schedule.kernel, pointers);
    } else {
        run_tiles(plan, schedule, pointers);
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace

const Device cpu_device = {prepare, run};

} // namespace ninetoothed::binary

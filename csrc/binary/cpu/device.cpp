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

[[gnu::always_inline]] inline void run_range(const Plan &plan, const Kernel &kernel,
                                             const Pointers &pointers, int64_t first,
                                             int64_t count) noexcept {
    const DefaultFloatMode float_mode;
    kernel.run(pointers.c + first * kernel.c_size, pointers.a + first * kernel.a_size,
               pointers.b + first * kernel.b_size, count,
               {{1, 0}, {1, 0}, false, plan.custom ? plan.custom->context : nullptr});
}

// Threads take whole pieces, so that two seldom write to one cache line.
[[gnu::noinline]] void share_run(const Plan &plan, const Kernel &kernel, Pointers pointers,
                                 int threads) noexcept {
    constexpr int64_t piece = 1024;
    const int64_t count = plan.element_count;
    cpu::parallel_for((count + piece - 1) / piece, threads, [&](int64_t begin, int64_t end, int) {
        run_range(plan, kernel, pointers, begin * piece,
                  std::min(end * piece, count) - begin * piece);
    });
}

NineToothedResult run(const Plan &plan, const Pointers &operands, NineToothedStream) noexcept {
    const Schedule &schedule = plan.prepared<Schedule>();
    Pointers pointers = operands;
    if (schedule.a.operand != a_operand) {
        std::swap(pointers.a, pointers.b);
    }
    if (!schedule.single_run) {
        run_tiles(plan, schedule, pointers);
    } else if (const int threads = cpu::thread_count(plan.element_count, schedule.kernel.cost);
               threads > 1) {
        share_run(plan, schedule.kernel, pointers, threads);
    } else {
        run_range(plan, schedule.kernel, pointers, 0, plan.element_count);
    }
    return NINETOOTHED_SUCCESS;
}

} // namespace

const Device cpu_device = {prepare, run};

} // namespace ninetoothed::binary

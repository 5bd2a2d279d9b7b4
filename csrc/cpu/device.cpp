// Generated kernels on the CPU.
#include "core/device.hpp"

#include "core/error.hpp"
#include "core/thread_memory.hpp"
#include "cpu/level.hpp"
#include "cpu/threads.hpp"

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstring>

namespace ninetoothed::cpu {
namespace {

using core::fail;

// Scratch for a calling thread and for all that work for it, kept from one call to the next. Having
// it in one piece means that a call has all of it, or fails, before any program runs.
using Scratch = core::ThreadMemory<struct ScratchOwner>;
static_assert(Scratch::alignment == NINETOOTHED_CPU_SCRATCH_ALIGNMENT);

// Work that takes less than this is done before other threads could have helped.
constexpr std::chrono::nanoseconds worth_sharing{6000};

class Kernel final : public core::Kernel {
public:
    explicit Kernel(const NineToothedCpuKernel &code)
        : code_(code), cost_(std::max<int64_t>(code.program_cost & NINETOOTHED_CPU_COST_MASK, 1)),
          never_waits_(code.program_cost & NINETOOTHED_CPU_NEVER_WAITS),
          may_be_timed_(never_waits_ && code.program_cost & NINETOOTHED_CPU_COST_IS_A_GUESS) {}

    NineToothedResult launch(const core::Queue &, uint64_t *arguments, int,
                             const int64_t *grid) const noexcept override {
        Team team;
        NINETOOTHED_TRY(gather(grid, team));
        int64_t first = 0;
        const auto run = [&](int64_t begin, int64_t end, int thread) {
            code_.run(arguments, grid, first + begin, first + end,
                      team.memory + team.share * thread);
        };
        int threads = team.most_threads;
        if (threads > 1 && !threads_are_ready()) {
            threads = thread_count(team.programs, cost_);
            // The call seems small, but its loops may be long. Its first program shows how long.
            if (threads == 1 && may_be_timed_ && team.programs > 2) {
                const auto start = std::chrono::steady_clock::now();
                run(0, 1, 0);
                const auto taken = std::chrono::steady_clock::now() - start;
                first = 1;
                threads = taken > worth_sharing / (team.programs - 1) ? team.most_threads : 1;
            }
        }
        parallel_for(team.programs - first, threads, run,
                     never_waits_ ? Sharing::balanced : Sharing::fixed);
        return NINETOOTHED_SUCCESS;
    }

    NineToothedResult admit(const int64_t *grid) const noexcept override {
        Team team;
        return gather(grid, team);
    }

    bool wakes_threads(const int64_t *grid) const noexcept override {
        return thread_count(grid[0] * grid[1] * grid[2], cost_) > 1;
    }

private:
    // The threads that a launch may use, each with its share of the memory.
    struct Team {
        int64_t programs;
        int most_threads;
        uint64_t share;
        char *memory = nullptr;
    };

    NineToothedResult gather(const int64_t *grid, Team &team) const noexcept {
        if (__builtin_mul_overflow(grid[0], grid[1], &team.programs) ||
            __builtin_mul_overflow(team.programs, grid[2], &team.programs)) {
            return fail(NINETOOTHED_BAD_TENSOR_SHAPE, "the number of programs overflows 64 bits");
        }
        const int64_t most_cost = may_be_timed_ ? INT64_MAX : cost_;
        team.most_threads = thread_count(team.programs, most_cost, elements_per_ready_thread);

        constexpr uint64_t alignment = Scratch::alignment;
        team.share = (code_.scratch_size + alignment - 1) / alignment * alignment;
        uint64_t total;
        if (code_.scratch_size > 0 &&
            (team.share == 0 || __builtin_mul_overflow(team.share, team.most_threads, &total) ||
             !(team.memory = static_cast<char *>(Scratch::reserve(total))))) {
            return fail(NINETOOTHED_INSUFFICIENT_WORKSPACE,
                        "the host could not spare %" PRIu64
                        " bytes of scratch for each of %d threads",
                        code_.scratch_size, team.most_threads);
        }
        return NINETOOTHED_SUCCESS;
    }

    const NineToothedCpuKernel code_;
    const int64_t cost_;
    const bool never_waits_, may_be_timed_;
};

class Device final : public core::Device {
public:
    NineToothedResult enter(core::Queue &queue) const noexcept override {
        queue.index = 0;
        return NINETOOTHED_SUCCESS;
    }

    void leave(const core::Queue &) const noexcept override {}

    NineToothedResult load(const NineToothedKernelCode &code, const core::Queue &,
                           std::unique_ptr<core::Kernel> &kernel,
                           core::Rejection &) const override {
        int best = std::min(kernel_level(), code.level_count - 1);
        while (best >= 0 && !code.levels[best]) {
            --best;
        }
        if (best >= 0) {
            kernel = std::make_unique<Kernel>(*code.levels[best]);
        }
        return NINETOOTHED_SUCCESS;
    }

    NineToothedResult refuse(const char *operator_name, const NineToothedKernelCode &,
                             const core::Queue &) const override {
        return fail(NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                    "%s has no CPU code for the level %s or below", operator_name,
                    kernel_level_name());
    }

    NineToothedResult allocate(core::Queue &, int64_t bytes,
                               void *&memory) const noexcept override {
        memory = std::malloc(bytes);
        return memory ? NINETOOTHED_SUCCESS : NINETOOTHED_INSUFFICIENT_WORKSPACE;
    }

    void release(const core::Queue &, void *memory) const noexcept override { std::free(memory); }

    NineToothedResult copy(const core::Queue &, void *to, const void *from,
                           int64_t bytes) const noexcept override {
        std::memcpy(to, from, bytes);
        return NINETOOTHED_SUCCESS;
    }

    int processors(const core::Queue &) const noexcept override { return available_threads(); }

    void keep_threads_ready(void (*function)(void *), void *context) const noexcept override {
        cpu::keep_threads_ready(function, context);
    }

    bool needs_aligned_elements() const noexcept override { return false; }
};

} // namespace

const core::Device &device() noexcept {
    static constexpr Device instance;
    return instance;
}

} // namespace ninetoothed::cpu

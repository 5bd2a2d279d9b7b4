// Generated kernels on the CPU.
#include "core/device.hpp"

#include "core/error.hpp"
#include "core/thread_memory.hpp"
#include "cpu/level.hpp"
#include "cpu/threads.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace ninetoothed::cpu {
namespace {

using core::fail;

// Scratch for a calling thread and for all that work for it, kept from one call to the next. Having
// it in one piece means that a call has all of it, or fails, before any program runs.
using Scratch = core::ThreadMemory<struct ScratchOwner>;
static_assert(Scratch::alignment == NINETOOTHED_CPU_SCRATCH_ALIGNMENT);

class Kernel final : public core::Kernel {
public:
    explicit Kernel(const NineToothedCpuKernel &code) : code_(code) {}

    NineToothedResult launch(const core::Queue &, uint64_t *arguments, int,
                             const int64_t *grid) const noexcept override {
        Team team;
        NINETOOTHED_TRY(gather(grid, team));
        parallel_for(team.programs, team.threads, [&](int64_t begin, int64_t end, int thread) {
            code_.run(arguments, grid, begin, end, team.memory + team.share * thread);
        });
        return NINETOOTHED_SUCCESS;
    }

    NineToothedResult admit(const int64_t *grid) const noexcept override {
        Team team;
        return gather(grid, team);
    }

private:
    // The threads of a launch, each with its share of the memory.
    struct Team {
        int64_t programs;
        int threads;
        uint64_t share;
        char *memory = nullptr;
    };

    NineToothedResult gather(const int64_t *grid, Team &team) const noexcept {
        if (__builtin_mul_overflow(grid[0], grid[1], &team.programs) ||
            __builtin_mul_overflow(team.programs, grid[2], &team.programs)) {
            return fail(NINETOOTHED_BAD_TENSOR_SHAPE, "the number of programs overflows 64 bits");
        }
        const auto cost = std::clamp<uint64_t>(code_.program_cost, 1, INT64_MAX);
        team.threads = thread_count(team.programs, static_cast<int64_t>(cost));

        constexpr uint64_t alignment = Scratch::alignment;
        team.share = (code_.scratch_size + alignment - 1) / alignment * alignment;
        uint64_t total;
        if (code_.scratch_size > 0 &&
            (team.share == 0 || __builtin_mul_overflow(team.share, team.threads, &total) ||
             !(team.memory = static_cast<char *>(Scratch::reserve(total))))) {
            return fail(NINETOOTHED_INSUFFICIENT_WORKSPACE,
                        "the host could not spare %" PRIu64
                        " bytes of scratch for each of %d threads",
                        code_.scratch_size, team.threads);
        }
        return NINETOOTHED_SUCCESS;
    }

    const NineToothedCpuKernel code_;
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

    bool needs_aligned_elements() const noexcept override { return false; }
};

} // namespace

const core::Device &device() noexcept {
    static constexpr Device instance;
    return instance;
}

} // namespace ninetoothed::cpu

#include "gpu.hpp"

#include "../launcher/cuda_stand_in.h"

#include <thread>

namespace {

// An array of 2^60 bytes takes millions of launches, so the driver gives out before that.
constexpr int most_driver_calls = 300;

// Before any call can open the driver.
const int gpus_are_set = setenv("STAND_IN_GPUS", "90 80", 1);

uint64_t digest;

void add_to_digest(uint64_t word) {
    digest = Noise(digest + word)();
}

void note_launch(const char *entry, int64_t, int64_t **parameters) {
    for (; *entry != '\0'; ++entry) {
        add_to_digest(*entry);
    }
    for (const int64_t word :
         {stand_in.gpu, stand_in.grid[0], stand_in.grid[1], stand_in.grid[2]}) {
        add_to_digest(word);
    }
    // The last two parameters, for scratch memory, are the only ones that share an address.
    for (; parameters[0] != parameters[1]; ++parameters) {
        add_to_digest(**parameters);
    }
}

// One for each GPU, made in another thread so that this one has no context.
std::vector<void *> make_streams() {
    REQUIRE(gpus_are_set == 0);
    stand_in_run = note_launch;
    std::vector<void *> streams(GpuSetting::gpu_count);
    std::thread([&] {
        for (int gpu = 0; gpu < GpuSetting::gpu_count; ++gpu) {
            int device;
            void *context;
            REQUIRE(cuDeviceGet(&device, gpu) == 0 && cuCtxCreate_v2(&context, 0, device) == 0);
            REQUIRE(cuStreamCreate(&streams[gpu], 0) == 0);
        }
    }).join();
    return streams;
}

} // namespace

bool has_endless_parts(const Operand &output, const Operand &operand) {
    return output.count() > 1000 && operand.span_bytes() > int64_t{1} << 34;
}

GpuSetting::GpuSetting(Choices &choices)
    : stream_gpu_(choices.among({-1, -1, -1, -1, 0, 0, 0, 1})),
      failing_turn_(choices.one_in(8) ? 1 + choices.below(32) : most_driver_calls) {}

Results GpuSetting::faults(const Operand &operand) const {
    if (operand.device_index >= gpu_count) {
        return only(NINETOOTHED_DEVICE_NOT_FOUND) | only(NINETOOTHED_BAD_PARAM);
    }
    const bool split = reinterpret_cast<uintptr_t>(operand.data) % element_size(operand.dtype) != 0;
    const bool elsewhere = stream_gpu_ >= 0 && stream_gpu_ != operand.device_index;
    return (split && !operand.is_empty()) || elsewhere ? only(NINETOOTHED_BAD_PARAM) : 0;
}

GpuOutcome GpuSetting::run(const std::function<NineToothedResult(NineToothedStream)> &call) const {
    static const std::vector<void *> streams = make_streams();
    const StandIn before = stand_in;
    digest = 0;
    stand_in.failing_status = 999;
    stand_in.failing_call = stand_in.calls + failing_turn_;
    const NineToothedResult result = call(stream_gpu_ < 0 ? nullptr : streams[stream_gpu_]);
    const GpuOutcome outcome = {result, stand_in.calls >= stand_in.failing_call,
                                stand_in.launches - before.launches,
                                stand_in.allocations - before.allocations, digest};
    stand_in.failing_call = 0;

    void *context;
    REQUIRE(cuCtxGetCurrent(&context) == 0 && context == nullptr);
    REQUIRE(stand_in.live_allocations == 0 && stand_in.primary_references <= gpu_count);
    // The stand-in refuses what the driver would, which the runtime should never ask for.
    REQUIRE(outcome.interrupted || result != NINETOOTHED_INTERNAL_ERROR);
    // A copy of an input is not the caller's memory, and may take several launches.
    REQUIRE(result == NINETOOTHED_SUCCESS || outcome.interrupted || outcome.launches == 0 ||
            outcome.allocations > 0);
    tally.launched += result == NINETOOTHED_SUCCESS && outcome.launches > 0;
    return outcome;
}

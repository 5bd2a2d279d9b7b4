// A fuzzed call on the stand-in driver, which runs no kernel, so that arrays may be of any size.
#pragma once

#include "operand.hpp"

#include <functional>

// What a call asked of the driver.
struct GpuOutcome {
    NineToothedResult result;
    // Whether a call of the driver was made to fail.
    bool interrupted;
    int64_t launches, allocations;
    // Of each launch's kernel, grid and arguments.
    uint64_t digest;
};

// Whether broadcasting would cut the call into too many parts to wait for.
bool has_endless_parts(const Operand &output, const Operand &operand);

// Where a call runs, and which call of the driver fails.
class GpuSetting {
public:
    static constexpr int gpu_count = 2;

    explicit GpuSetting(Choices &choices);

    // What the runtime must refuse in a valid array that it is to read or write.
    Results faults(const Operand &operand) const;

    // Requires that the call leaks nothing, and that it launches nothing if it fails by itself.
    GpuOutcome run(const std::function<NineToothedResult(NineToothedStream)> &call) const;

private:
    // -1 for the default stream.
    int stream_gpu_;
    int failing_turn_;
};

// One call of each kind that reaches the driver, on memory that is never touched.
#pragma once

#include "../launcher/cuda_stand_in.h"
#include "../launcher/fill.hpp"
#include "../launcher/kept.hpp"

#include <functional>

inline NineToothedArray on_gpu(uintptr_t address, int dtype, const std::vector<int64_t> &shape,
                               int gpu = 0) {
    const auto rank = static_cast<int32_t>(shape.size());
    return {reinterpret_cast<void *>(address),
            NINETOOTHED_CUDA,
            dtype,
            rank,
            shape.data(),
            nullptr,
            gpu};
}

class GpuCalls {
public:
    struct Call {
        const char *name;
        // Of the kernel itself, apart from those that copy an input.
        int launches;
        std::function<NineToothedResult(NineToothedStream stream)> run;
    };

    GpuCalls() {
        fill_.dense = {cubin(90, "dense", 100 * 1024)};
        fill_.tables();
    }

    const std::vector<Call> all = {
        {"launch_fill", 1, [this](void *stream) { return fill_.launch_on_gpu(stream); }},
        {"fill_preload", 0,
         [this](void *stream) { return ninetoothed_operator_preload(fill_.tables(), stream); }},
        {"matmul_run, with tensor descriptors", 1,
         [this](void *stream) { return run(matmul_, square_, {far, 2 * far, 3 * far}, stream); }},
        {"blend_run, with inputs that overlap the output", 1,
         [this](void *stream) { return run(blend_, small_, {far + 2, far - 2, far}, stream); }},
        {"blend_run, in parts that take different kernels", 2,
         [this](void *stream) { return run(blend_, long_, {far, 2 * far, 3 * far}, stream); }},
        {"ninetoothed_binary, with inputs that overlap the output", 1,
         [this](void *stream) { return add(small_, {far + 2, far - 2, far}, stream); }},
        {"ninetoothed_binary, in parts that take different kernels", 2,
         [this](void *stream) { return add(long_, {far, 2 * far, 3 * far}, stream); }},
    };

private:
    // Of the two inputs, and then of the output.
    using Addresses = std::vector<uintptr_t>;
    using Shape = std::vector<int64_t>;
    static constexpr uintptr_t far = uintptr_t{1} << 40;

    static std::vector<NineToothedArray> halves(const Shape &shape, const Addresses &addresses) {
        std::vector<NineToothedArray> arrays;
        for (const uintptr_t address : addresses) {
            arrays.push_back(on_gpu(address, NINETOOTHED_FLOAT16, shape));
        }
        return arrays;
    }

    static NineToothedResult run(const KeptOperator &op, const Shape &shape,
                                 const Addresses &addresses, NineToothedStream stream) {
        const std::vector<NineToothedArray> arrays = halves(shape, addresses);
        const void *arguments[] = {&arrays[0], &arrays[1], &arrays[2]};
        return ninetoothed_operator_run(&op.tables, stream, arguments, nullptr);
    }

    static NineToothedResult add(const Shape &shape, const Addresses &addresses,
                                 NineToothedStream stream) {
        const std::vector<NineToothedArray> arrays = halves(shape, addresses);
        return ninetoothed_binary(NINETOOTHED_OP_ADD, &arrays[2], &arrays[0], &arrays[1], stream);
    }

    const Shape small_ = {3, 100}, square_ = {4096, 4096}, long_ = {(1 << 30) + 1};
    Fill fill_;
    KeptOperator matmul_{read_kept_record("matmul")}, blend_{read_kept_record("blend")};
};

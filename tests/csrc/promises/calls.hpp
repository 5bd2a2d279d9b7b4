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
        int launches;
        std::function<NineToothedResult(NineToothedStream stream)> run;
        // How many of the first launches only copy an input.
        int copying_launches = 0;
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
        {"blend_run, with inputs that overlap the output", 3,
         [this](void *stream) { return run(blend_, small_, {far + 2, far - 2, far}, stream); }, 2},
        {"blend_run, in parts that take different kernels", 2,
         [this](void *stream) { return run(blend_, long_, {far, 2 * far, 3 * far}, stream); }},
        {"ninetoothed_binary, with inputs that overlap the output", 3,
         [this](void *stream) { return add(small_, {far + 2, far - 2, far}, stream); }, 2},
        {"ninetoothed_binary, in parts that take different kernels", 2,
         [this](void *stream) { return add(long_, {far, 2 * far, 3 * far}, stream); }},
        {"chain_run, with five steps and scratch", 5,
         [this](void *stream) { return chain(2 * far, false, stream); }},
        {"chain_run, whose last step copies its input", 5,
         [this](void *stream) { return chain(far + 64, false, stream); }},
        {"chain_workspace_size and chain_run_in", 5,
         [this](void *stream) { return chain(2 * far, true, stream); }},
        {"chain_preload", 0,
         [this](void *stream) { return ninetoothed_operator_preload(&chain_.tables, stream); }},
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

    NineToothedResult chain(uintptr_t output, bool lends, NineToothedStream stream) const {
        const NineToothedArray x = on_gpu(far, NINETOOTHED_FLOAT32, vector_);
        const NineToothedArray out = on_gpu(output, NINETOOTHED_FLOAT32, vector_);
        const double alpha = 2;
        const void *arguments[] = {&x, &alpha, &out};
        const NineToothedOperator *op = &chain_.tables;
        if (!lends) {
            return ninetoothed_operator_run(op, stream, arguments, nullptr);
        }
        size_t bytes;
        void *workspace = reinterpret_cast<void *>(3 * far);
        const auto result = ninetoothed_operator_workspace_size(op, &bytes, arguments, nullptr);
        return result != NINETOOTHED_SUCCESS
                   ? result
                   : ninetoothed_operator_run_in(op, stream, workspace, bytes, arguments, nullptr);
    }

    const Shape vector_ = {1000};
    const Shape small_ = {3, 100}, square_ = {4096, 4096}, long_ = {(1 << 30) + 1};
    Fill fill_;
    KeptOperator matmul_{read_kept_record("matmul")}, blend_{read_kept_record("blend")};
    KeptOperator chain_{read_kept_record("chain")};
};

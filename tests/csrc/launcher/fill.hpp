// An operator written by hand: fill(out, value) over int32 vectors. Its record is in format 1,
// which every later runtime must go on reading.
#pragma once

#include "../check.h"

#include <ninetoothed/operator.h>

#include <algorithm>
#include <string>
#include <vector>

constexpr int64_t block = 1024;

// The kernels are "dense" and "general" for CUDA, and then "general" for the CPU. Each takes the
// address, the value, the size and the stride.
inline std::string fill_record() {
    std::string text = R"({"ninetoothed_launch_record":1,"name":"fill",
"parameters":[{"name":"out","type":"array"},{"name":"value","type":"int64"}],
"grid":[{"name":"dtype","open":false,"values":[{"key":2,"spelling":"i32","named":false}]}],
"groups":[{"parameter":0,"dimensions":[0]}],
"nodes":[["size",0,0],["constant",1023],["add",0,1],["constant",1024],["floor_divide",2,3],
["address",0],["scalar",1],["group_stride",0,0],["constant",1],["equal",7,8],["constant",13],
["equal",0,10],["less",11,8]],
"guards":[{"condition":9,"description":"out is dense"}],
"checks":[{"condition":12,"message":"{} is \"unlucky\" \u2639","values":[0]}],
"kernels":[{"device":"cuda"},{"device":"cuda"},{"device":"cpu"}],
"specializations":[{"checks":[0],"programs":4,"parameters":[
{"kind":"array","dtype":2,"shape":[null],"read":false,"written":true},
{"kind":"scalar","dtype":2,"shape":[],"read":false,"written":false}],"variants":[
{"name":"dense","kernel":0,"guards":[0],"arguments":[5,6,0,7],"grid":[4]},
{"name":"general","kernel":1,"guards":[],"arguments":[5,6,0,7],"grid":[4]},
{"name":"general","kernel":2,"guards":[],"arguments":[5,6,0,7],"grid":[4]}]}],
"points":[{"keys":[2],"specialization":0}]})";
    text.erase(std::remove(text.begin(), text.end(), '\n'), text.end());
    return text;
}

inline void fill_on_cpu(const uint64_t *arguments, const int64_t *, int64_t begin, int64_t end,
                        void *) {
    auto *out = reinterpret_cast<int32_t *>(arguments[0]);
    const int64_t size = arguments[2], stride = arguments[3];
    for (int64_t index = begin * block; index < std::min(end * block, size); ++index) {
        out[index * stride] = static_cast<int32_t>(arguments[1]);
    }
}

inline NineToothedImage cubin(int architecture, const char *text = "cubin", int shared_memory = 0) {
    return {text, strlen(text), "entry", NINETOOTHED_IMAGE_CUBIN, architecture, 128, shared_memory};
}

inline NineToothedImage ptx(int architecture, const char *text = "ptx") {
    return {text, strlen(text), "entry", NINETOOTHED_IMAGE_PTX, architecture, 256, 0};
}

// Change the members before the first call.
struct Fill {
    std::string record = fill_record();
    int32_t abi_version = NINETOOTHED_OPERATOR_ABI_VERSION;
    std::vector<NineToothedImage> dense = {cubin(90, "dense")}, general = {cubin(90, "general")};
    NineToothedCpuKernel cpu = {fill_on_cpu, 0, block};
    std::vector<const NineToothedCpuKernel *> levels = {&cpu};

    Fill() = default;
    Fill(const Fill &) = delete;
    ~Fill() { ninetoothed_operator_release(&tables_); }

    const NineToothedOperator *tables() {
        if (!tables_.record) {
            code_[0] = {dense.data(), nullptr, int32_t(dense.size()), 0};
            code_[1] = {general.data(), nullptr, int32_t(general.size()), 0};
            code_[2] = {nullptr, levels.data(), 0, int32_t(levels.size())};
            tables_ = {abi_version, 3, record.c_str(), code_, &state_, nullptr, nullptr};
        }
        return &tables_;
    }

    NineToothedResult run(const NineToothedArray &out, int64_t value, void *stream = nullptr) {
        const void *arguments[] = {&out, &value};
        return ninetoothed_operator_run(tables(), stream, arguments, nullptr);
    }

    NineToothedResult run_on_cpu(std::vector<int32_t> &out, int64_t value) {
        const int64_t size = out.size();
        return run({out.data(), NINETOOTHED_CPU, NINETOOTHED_INT32, 1, &size, nullptr, 0}, value);
    }

    // On memory that is never touched.
    NineToothedResult run_on_gpu(int gpu = 0, void *stream = nullptr, int64_t size = 5000,
                                 int64_t stride = 1) {
        void *data = reinterpret_cast<void *>(0x1000);
        return run({data, NINETOOTHED_CUDA, NINETOOTHED_INT32, 1, &size, &stride, gpu}, 7, stream);
    }

    NineToothedResult launch_on_gpu(void *stream = nullptr) {
        uint64_t size = 8;
        int32_t value = 7;
        const NineToothedTensor out = {reinterpret_cast<void *>(0x1000), &size, nullptr};
        const NineToothedTensor scalar = {&value, nullptr, nullptr};
        const NineToothedTensor *tensors[] = {&out, &scalar};
        const int keys[] = {NINETOOTHED_INT32};
        return ninetoothed_operator_launch(tables(), NINETOOTHED_CUDA, stream, tensors, keys);
    }

private:
    NineToothedKernelCode code_[3] = {};
    void *state_ = nullptr;
    NineToothedOperator tables_ = {};
};

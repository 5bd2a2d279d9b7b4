// One call of a binary operator. It must be refused for a fault that it has, with nothing written,
// or else be right in every element and write nothing else.
#include "binary_reference.hpp"
#include "gpu.hpp"

#include <ninetoothed/binary.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace {

constexpr int operator_count = NINETOOTHED_OP_SHR + 1;

// A DLTensor, from DLPack's own header.
struct DlTensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
};

constexpr uint8_t dlpack_codes[] = {0, 0, 0, 0, 1, 1, 1, 1, 2, 4, 2, 2, 6, 12, 10};

void check_dlpack(Choices &choices, const NineToothedArray &array) {
    const auto address = reinterpret_cast<uintptr_t>(array.data);
    const uint64_t offset = choices.one_in(4) ? choices.extreme<uint64_t>() : 0;
    DlTensor tensor = {reinterpret_cast<void *>(offset < address ? address - offset : 0),
                       choices.one_in(4) ? choices.extreme<int32_t>()
                                         : choices.among({1, 2, 3, 13}),
                       array.device_index,
                       array.ndim,
                       static_cast<uint8_t>(choices.among({0, 1, 2, choices.below(256)})),
                       static_cast<uint8_t>(choices.among({32, 8, 16, 64, choices.below(256)})),
                       choices.one_in(8) ? choices.extreme<uint16_t>() : uint16_t{1},
                       array.shape,
                       array.strides,
                       offset};
    const bool on_cpu = tensor.device_type == 1 || tensor.device_type == 3;
    const bool on_gpu = tensor.device_type == 2 || tensor.device_type == 13;
    int dtype = NINETOOTHED_FLOAT8_E4M3;
    while (dtype >= 0 && !(dlpack_codes[dtype] == tensor.code && tensor.lanes == 1 &&
                           8 * element_size(dtype) == tensor.bits)) {
        --dtype;
    }
    const bool has_rank = tensor.ndim >= 0 && tensor.ndim <= NINETOOTHED_MAX_NDIM;
    const Results faults = (on_cpu || on_gpu ? 0 : only(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED)) |
                           (dtype >= 0 ? 0 : only(NINETOOTHED_BAD_TENSOR_DTYPE)) |
                           (has_rank ? 0 : only(NINETOOTHED_BAD_TENSOR_SHAPE));

    NineToothedArray view = {&tensor, -1, -1, -1, nullptr, nullptr, -1};
    const NineToothedResult result = ninetoothed_array_from_dlpack(&tensor, &view);
    if (faults != 0) {
        REQUIRE(faults & only(result));
        REQUIRE(view.data == &tensor && view.device == -1 && view.dtype == -1 && view.ndim == -1);
        return;
    }
    REQUIRE(result == NINETOOTHED_SUCCESS && view.data == (tensor.data ? array.data : nullptr));
    REQUIRE(view.device == on_gpu && view.device_index == (on_gpu ? tensor.device_id : 0));
    REQUIRE(view.dtype == dtype && view.ndim == array.ndim);
    REQUIRE(view.shape == array.shape && view.strides == array.strides);
}

// c, a and b.
using Operands = std::array<Operand, 3>;

Operands choose_operands(Choices &choices) {
    const int device = choices.one_in(6) ? NINETOOTHED_CUDA : NINETOOTHED_CPU;
    const int rank = choices.one_in(8) ? choices.below(NINETOOTHED_MAX_NDIM + 1) : choices.below(4);
    const int common_dtype = choices.below(NINETOOTHED_BOOL + 1);
    const auto dtype = [&] {
        return choices.one_in(3) ? choices.below(NINETOOTHED_BOOL + 1) : common_dtype;
    };
    const int c_dtype = dtype();
    const Operand c(choices, device, c_dtype, choose_shape(choices, rank));
    const auto input = [&](int block) {
        Operand operand = c;
        if (choices.one_in(8)) {
            operand.dtype = dtype();
            return operand;
        }
        const int own_dtype = dtype();
        operand = Operand(choices, device, own_dtype, shrink_for_broadcast(choices, c.shape));
        operand.block = choices.one_in(4) ? 0 : block;
        operand.at_end = operand.block == 0 ? c.at_end : operand.at_end;
        return operand;
    };
    Operands operands = {c, input(1), input(2)};
    for (int count = choices.one_in(4) ? 1 + choices.below(3) : 0; count > 0; --count) {
        operands[choices.below(3)].damage(choices);
    }
    return operands;
}

// All that planning must refuse.
Results faults_of(int op, const Operands &operands) {
    const auto &[c, a, b] = operands;
    Results faults = c.faults() | a.faults() | b.faults();
    if (faults != 0) {
        return faults;
    }
    for (const Operand *input : {&a, &b}) {
        faults |= input->faults_beside(c);
        faults |= input->broadcasts_to(c) ? 0 : only(NINETOOTHED_BAD_TENSOR_SHAPE);
    }
    faults |= c.axes_nest() ? 0 : only(NINETOOTHED_BAD_TENSOR_STRIDES);
    if (op < 0 || op >= operator_count) {
        return faults | only(NINETOOTHED_BAD_PARAM);
    }
    const bool has_types = work_type(op, c.dtype, a.dtype, b.dtype) != refused_types;
    return faults | (has_types ? 0 : only(NINETOOTHED_BAD_TENSOR_DTYPE));
}

void check_info(const NineToothedBinaryInfo &info, const Operands &operands) {
    const Operand &c = operands[0];
    const int64_t *shapes[] = {info.c_shape, info.a_shape, info.b_shape};
    const int64_t *strides[] = {info.c_strides, info.a_strides, info.b_strides};
    REQUIRE(info.c_data_size == c.count() && info.ndim == c.ndim);
    bool stretched = false, row_major = true;
    for (int index = 0; index < 3; ++index) {
        const Operand &operand = operands[index];
        Operand dense = operand;
        dense.null_strides = true;
        for (int axis = 0, own = operand.ndim - c.ndim; axis < c.ndim; ++axis, ++own) {
            const int64_t size = own < 0 ? 1 : operand.shape[own];
            REQUIRE(shapes[index][axis] == size);
            if (size != c.shape[axis]) {
                stretched = true;
                REQUIRE(strides[index][axis] == 0);
            } else if (size > 1 && !c.is_empty()) {
                row_major &= operand.stride(own) == dense.stride(own);
                REQUIRE(strides[index][axis] == operand.stride(own));
            }
        }
    }
    REQUIRE(info.broadcasted == stretched && info.contiguous == (row_major && !stretched));
}

// Noise alone would seldom give equal operands, small exponents or special values.
void write_everyday_values(const Operand &operand, Noise &noise) {
    static const Number specials[] = {-0.0L, INFINITY, -INFINITY, NAN, 0.5L, -0.25L, 1.5L, 96};
    if (operand.dtype > NINETOOTHED_BOOL) {
        return;
    }
    for (char *element : operand.elements(operand.shape)) {
        const uint64_t bits = noise();
        if (bits % 4 != 0) {
            const bool is_special = is_float(operand.dtype) && bits % 4 == 1;
            store(element, operand.dtype,
                  is_special ? specials[bits / 4 % 8] : Number(int(bits / 4 % 24) - 8));
        }
    }
}

struct Subtract {
    float operator()(float a, float b) const { return a - b; }
};

// A user's functor, where there is one for the case.
bool run_custom(int op, const NineToothedArray *arrays, NineToothedResult &result) {
    using ninetoothed::float16;
    const NineToothedArray &c = arrays[0], &a = arrays[1], &b = arrays[2];
    const bool halves = c.dtype == NINETOOTHED_FLOAT16 && a.dtype == c.dtype && b.dtype == c.dtype;
    const bool mixed = c.dtype == NINETOOTHED_FLOAT64 && a.dtype == NINETOOTHED_INT8 &&
                       b.dtype == NINETOOTHED_FLOAT32;
    if (op != NINETOOTHED_OP_SUB || c.device != NINETOOTHED_CPU || !(halves || mixed)) {
        return false;
    }
    ninetoothed::BinaryInfo info;
    REQUIRE(ninetoothed::BinaryInfo::create(info, c, a, b) == NINETOOTHED_SUCCESS);
    result = halves ? ninetoothed::calculate<float16, Subtract>(info, c.data, a.data, b.data)
                    : ninetoothed::calculate<double, int8_t, float, Subtract>(info, c.data, a.data,
                                                                              b.data);
    return true;
}

void check_elements(int op, const Operands &operands, const std::vector<char *> &outputs,
                    const std::vector<Number> &a, const std::vector<Number> &b) {
    const int dtype = operands[0].dtype;
    const int work = work_type(op, dtype, operands[1].dtype, operands[2].dtype);
    for (size_t index = 0; index < outputs.size(); ++index) {
        const Number c = load(outputs[index], dtype);
        if (!is_right(op, work, dtype, c, a[index], b[index])) {
            std::fprintf(stderr, "op %d, dtypes %d %d %d, element %zu: %La and %La gave %La\n", op,
                         dtype, operands[1].dtype, operands[2].dtype, index, a[index], b[index], c);
            std::abort();
        }
        REQUIRE(dtype != NINETOOTHED_BOOL || *outputs[index] == c);
    }
}

void check_on_gpu(const GpuSetting &setting, const Operands &operands, const GpuOutcome &outcome) {
    Results faults = 0;
    for (const Operand &operand : operands) {
        faults |= setting.faults(operand);
    }
    if (outcome.result == NINETOOTHED_SUCCESS) {
        REQUIRE(faults == 0 && outcome.launches > outcome.allocations);
    } else if (!outcome.interrupted) {
        // The stand-in has no room for a copy of a vast input.
        faults |= Memory::fits(operands[0]) ? 0 : only(NINETOOTHED_INSUFFICIENT_WORKSPACE);
        REQUIRE(faults & only(outcome.result));
    }
}

} // namespace

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Choices choices(bytes, size);
    const int op = choices.one_in(64) ? choices.extreme<int32_t>() : choices.below(operator_count);
    Operands operands = choose_operands(choices);
    const Operand &c = operands[0], &a = operands[1], &b = operands[2];
    Memory memory(choices.bytes(2));
    for (Operand &operand : operands) {
        memory.place(operand);
    }
    const NineToothedArray arrays[] = {c.array(), a.array(), b.array()};
    const NineToothedArray *given[] = {arrays, arrays + 1, arrays + 2};
    Results faults = faults_of(op, operands);
    if (choices.one_in(64)) {
        given[choices.below(3)] = nullptr;
        faults |= only(NINETOOTHED_NULL_POINTER);
    }
    check_dlpack(choices, arrays[0]);

    NineToothedBinary *plan;
    const auto code = static_cast<NineToothedBinaryOp>(op);
    const auto in_one_call = [&](NineToothedStream stream) {
        return ninetoothed_binary(code, given[0], given[1], given[2], stream);
    };
    const auto planned = ninetoothed_binary_create(&plan, code, given[0], given[1], given[2]);
    if (faults != 0) {
        memory.remember();
        REQUIRE((faults & only(planned)) && plan == nullptr);
        REQUIRE(in_one_call(nullptr) == planned && memory.unchanged());
        ++tally.refused;
        return 0;
    }
    REQUIRE(planned == NINETOOTHED_SUCCESS);
    const std::unique_ptr<NineToothedBinary, void (*)(NineToothedBinary *)> owner(
        plan, ninetoothed_binary_destroy);
    check_info(*ninetoothed_binary_info(plan), operands);
    const auto run = [&](NineToothedStream stream = nullptr) {
        NineToothedResult result;
        const int way = choices.below(4);
        if (way >= 2 && run_custom(op, arrays, result)) {
            return result;
        }
        return way % 2 ? in_one_call(stream)
                       : ninetoothed_binary_calculate(plan, c.data, a.data, b.data, stream);
    };

    if (c.is_empty() || !c.data || !a.data || !b.data) {
        memory.remember();
        REQUIRE(run() == (c.is_empty() ? NINETOOTHED_SUCCESS : NINETOOTHED_NULL_POINTER));
        REQUIRE(memory.unchanged());
    } else if (c.device == NINETOOTHED_CUDA) {
        if (!has_endless_parts(c, c) && !has_endless_parts(c, a) && !has_endless_parts(c, b)) {
            const GpuSetting setting(choices);
            check_on_gpu(setting, operands, setting.run(run));
        }
    } else if (std::all_of(operands.begin(), operands.end(), Memory::fits)) {
        if (!choices.one_in(4)) {
            write_everyday_values(a, memory.noise);
            write_everyday_values(b, memory.noise);
        }
        const std::vector<char *> outputs = c.elements(c.shape);
        const std::vector<Number> left = load_all(a.elements(c.shape), a.dtype);
        const std::vector<Number> right = load_all(b.elements(c.shape), b.dtype);
        memory.remember();
        REQUIRE(run() == NINETOOTHED_SUCCESS);
        check_elements(op, operands, outputs, left, right);
        REQUIRE(memory.unchanged(outputs, element_size(c.dtype)));
        ++tally.compared;
    }
    return 0;
}

// A few calls of one operator, each much like the one before, as a stale entry among the thread's
// recent calls would need. The arrays may overlap in any way. On the CPU a call must be refused
// with nothing written, or be right. On the GPU it must also ask of the driver just what it would
// if nothing were remembered.
#include "gpu.hpp"
#include "subjects.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <thread>

namespace {

using Kind = Subject::Kind;

struct Call {
    const Subject &subject;
    std::vector<Operand> operands;
    double scalar;
    // Through `<op>_run`, or else through `launch_<op>`.
    bool checked;
    // Whether a checked call goes through `<op>_run_in`, and how it asks for the workspace's size.
    enum class Workspace { none, by_addresses, without_addresses } workspace = Workspace::none;
    int workspace_misalignment = 0;

    const Operand &output() const { return operands.back(); }
};

int choose_from(Choices &choices, const std::vector<int> &values) {
    return values[choices.below(static_cast<int>(values.size()))];
}

bool is_among(int value, const std::vector<int> &values) {
    return std::count(values.begin(), values.end(), value) > 0;
}

std::vector<Sizes> choose_shapes(Choices &choices, const Subject &subject) {
    std::vector<Sizes> shapes(subject.arrays.size());
    if (subject.kind == Kind::lettered) {
        const std::string letters = "mkn";
        Sizes sizes = choose_shape(choices, 3);
        // Round sizes are what the fastest variants wait for.
        const int multiple = choices.among({1, 1, 1, 8, 16, 64, 256});
        for (int64_t &size : sizes) {
            size = size < 64 ? size * multiple : size;
        }
        for (size_t slot = 0; slot < shapes.size(); ++slot) {
            for (const char letter : subject.arrays[slot]) {
                shapes[slot].push_back(sizes[letters.find(letter)]);
            }
        }
        return shapes;
    }
    const bool stretches = subject.kind == Kind::broadcast;
    const int rank = stretches && choices.one_in(2) ? choices.below(NINETOOTHED_MAX_NDIM + 1)
                                                    : choose_from(choices, subject.ranks);
    std::fill(shapes.begin(), shapes.end(), choose_shape(choices, rank));
    for (size_t slot = 0; stretches && slot + 1 < shapes.size(); ++slot) {
        shapes[slot] = shrink_for_broadcast(choices, shapes[slot]);
    }
    return shapes;
}

Call choose_call(Choices &choices) {
    const Subject &subject = subjects()[choices.below(static_cast<int>(subjects().size()))];
    const int device = !subject.built || choices.one_in(3) ? NINETOOTHED_CUDA : NINETOOTHED_CPU;
    const int dtype = choose_from(choices, subject.dtypes);
    Call call = {subject, {}, 1, true};
    // Operands that are laid out by the same choices are alike, as they usually are.
    const bool alike = choices.one_in(2);
    Choices layout = choices;
    for (const Sizes &shape : choose_shapes(choices, subject)) {
        Choices same = layout;
        Operand &operand = call.operands.emplace_back(alike ? same : choices, device, dtype, shape);
        operand.block = static_cast<int>(call.operands.size() - 1);
    }
    Operand &first = call.operands[0];
    if (choices.one_in(3)) {
        first.block = call.output().block;
        first.at_end = call.output().at_end;
    }
    return call;
}

void vary(Choices &choices, Call &call) {
    Operand &operand = call.operands[choices.below(static_cast<int>(call.operands.size()))];
    switch (choices.below(11)) {
    case 0:
        call.scalar = (choices.below(17) - 8) / 2.0;
        break;
    case 1:
        operand.margin = choices.below(256) * std::max(element_size(operand.dtype), 1);
        break;
    case 2:
        operand.margin = choices.below(64);
        break;
    case 3:
        call.checked = !call.checked;
        break;
    case 4:
        for (Operand &each : call.operands) {
            each.device_index = each.device_index == 0;
        }
        break;
    case 5:
        operand.null_strides = !operand.null_strides;
        break;
    case 6:
        // Only an address changes, and perhaps not even its alignment.
        operand.block = choices.below(static_cast<int>(call.operands.size()));
        operand.at_end = call.output().at_end;
        break;
    case 7:
    case 8:
        call.workspace = static_cast<Call::Workspace>(choices.below(3));
        call.workspace_misalignment = choices.below(256);
        break;
    default:
        operand.damage(choices);
    }
}

bool has_built_rank(const Call &call, size_t slot) {
    const Operand &operand = call.operands[slot];
    return call.subject.kind == Kind::lettered
               ? size_t(operand.ndim) == call.subject.arrays[slot].size()
               : operand.ndim == call.output().ndim && is_among(operand.ndim, call.subject.ranks);
}

// `launch_<op>` is told no rank, dtype or device, so it must be given those of its point.
bool can_be_launched(const Call &call) {
    for (size_t slot = 0; slot < call.operands.size(); ++slot) {
        const Operand &operand = call.operands[slot];
        if (!has_built_rank(call, slot) || operand.dtype != call.output().dtype ||
            operand.device != call.output().device || operand.device_index != 0) {
            return false;
        }
    }
    return is_among(call.output().device, {NINETOOTHED_CPU, NINETOOTHED_CUDA});
}

Results descriptor_faults(const Call &call) {
    const Operand &output = call.output();
    Results faults = 0;
    for (size_t slot = 0; slot < call.operands.size(); ++slot) {
        const Operand &operand = call.operands[slot];
        faults |= operand.faults() | operand.faults_beside(output);
        if (operand.null_data && !operand.is_empty()) {
            faults |= only(NINETOOTHED_NULL_POINTER);
        }
        if (operand.dtype != output.dtype || !is_among(operand.dtype, call.subject.dtypes)) {
            faults |=
                only(call.checked ? NINETOOTHED_BAD_TENSOR_DTYPE : NINETOOTHED_NOT_IMPLEMENTED);
        }
        if (call.subject.kind != Kind::broadcast && !has_built_rank(call, slot)) {
            faults |= only(NINETOOTHED_BAD_TENSOR_SHAPE);
        }
    }
    return faults;
}

bool shapes_agree(const Call &call) {
    std::map<char, int64_t> sizes;
    bool agree = true;
    for (size_t slot = 0; slot < call.operands.size(); ++slot) {
        const Operand &operand = call.operands[slot];
        if (call.subject.kind == Kind::lettered) {
            for (int axis = 0; axis < operand.ndim; ++axis) {
                const auto entry =
                    sizes.emplace(call.subject.arrays[slot][axis], operand.shape[axis]);
                agree &= entry.first->second == operand.shape[axis];
            }
        } else {
            agree &= call.subject.kind == Kind::alike ? operand.shape == call.output().shape
                                                      : operand.broadcasts_to(call.output());
        }
    }
    return agree;
}

// What an output whose axes do not nest deserves, if the kernel has an arrangement of its own.
enum class Repeats { none, some, unknown };

Repeats repeats_of(const Call &call) {
    const Operand &output = call.output();
    if (output.axes_nest()) {
        return Repeats::none;
    }
    // A function copies its result out with a BROADCAST kernel, which refuses all such outputs.
    if (call.subject.has_steps) {
        return Repeats::some;
    }
    if (!Memory::fits(output)) {
        return Repeats::unknown;
    }
    const std::vector<char *> elements = output.elements(output.shape);
    const bool distinct = std::set(elements.begin(), elements.end()).size() == elements.size();
    return distinct ? Repeats::none : Repeats::some;
}

Results faults_of(const Call &call) {
    if (const Results faults = descriptor_faults(call)) {
        return faults;
    }
    const bool stretches = call.subject.kind == Kind::broadcast;
    const bool differ =
        (call.checked || stretches || call.subject.has_steps) && !shapes_agree(call);
    const bool collides = stretches && !call.output().axes_nest();
    return (differ ? only(NINETOOTHED_BAD_TENSOR_SHAPE) : 0) |
           (collides ? only(NINETOOTHED_BAD_TENSOR_STRIDES) : 0);
}

// A call with a number far beyond any real memory may be refused, if its arithmetic overflows.
bool is_vast(const Call &call) {
    const auto beyond = [](int64_t number) { return number > 1 << 20 || number < -(1 << 20); };
    return std::any_of(call.operands.begin(), call.operands.end(), [&](const Operand &operand) {
        return std::any_of(operand.shape.begin(), operand.shape.end(), beyond) ||
               std::any_of(operand.strides.begin(), operand.strides.end(), beyond);
    });
}

constexpr Results refusals_of_the_vast = only(NINETOOTHED_BAD_TENSOR_SHAPE) |
                                         only(NINETOOTHED_NOT_IMPLEMENTED) |
                                         only(NINETOOTHED_INSUFFICIENT_WORKSPACE);

// The size that `<op>_workspace_size` gives must suffice.
NineToothedResult run_in_workspace(const NineToothedOperator *op, const Call &call,
                                   NineToothedStream stream, NineToothedArray *arrays,
                                   const void *const *arguments) {
    const std::vector<NineToothedArray> given(arrays, arrays + call.operands.size());
    const bool hides = call.workspace == Call::Workspace::without_addresses;
    for (size_t slot = 0; hides && slot < given.size(); ++slot) {
        arrays[slot].data = nullptr;
    }
    size_t bytes = 0;
    const NineToothedResult measured =
        ninetoothed_operator_workspace_size(op, &bytes, arguments, nullptr);
    std::copy(given.begin(), given.end(), arrays);
    if (measured != NINETOOTHED_SUCCESS) {
        // It overlooks NULL data, and so may have come to another fault first.
        const auto is_null = [](const Operand &operand) { return operand.null_data; };
        return std::any_of(call.operands.begin(), call.operands.end(), is_null)
                   ? ninetoothed_operator_run_in(op, stream, nullptr, 0, arguments, nullptr)
                   : measured;
    }
    if (call.output().device != NINETOOTHED_CPU) {
        const uintptr_t nowhere = (uintptr_t{1} << 63) + call.workspace_misalignment;
        return ninetoothed_operator_run_in(op, stream, reinterpret_cast<void *>(nowhere), bytes,
                                           arguments, nullptr);
    }
    // Only a call with a fault gets here with arrays this large.
    if (bytes > 1 << 28) {
        return ninetoothed_operator_run(op, stream, arguments, nullptr);
    }
    constexpr char untouched = 0x5a;
    std::vector<char> memory(256 + bytes + 256, untouched);
    char *const begin = memory.data() + call.workspace_misalignment, *const end = begin + bytes;
    const NineToothedResult result =
        ninetoothed_operator_run_in(op, stream, begin, bytes, arguments, nullptr);
    REQUIRE(std::count(memory.data(), begin, untouched) +
                std::count(end, memory.data() + memory.size(), untouched) ==
            512);
    return result;
}

// As the generated entry points do it.
NineToothedResult invoke(const NineToothedOperator *op, const Call &call,
                         NineToothedStream stream) {
    NineToothedArray arrays[Memory::block_count];
    NineToothedTensor tensors[Memory::block_count];
    const NineToothedTensor scalar = {const_cast<double *>(&call.scalar), nullptr, nullptr};
    std::vector<const void *> arguments;
    std::vector<const NineToothedTensor *> unchecked;
    for (size_t slot = 0; slot < call.operands.size(); ++slot) {
        const NineToothedArray &array = arrays[slot] = call.operands[slot].array();
        tensors[slot] = {array.data,
                         reinterpret_cast<uint64_t *>(const_cast<int64_t *>(array.shape)),
                         const_cast<int64_t *>(array.strides)};
        arguments.push_back(&array);
        unchecked.push_back(tensors + slot);
        if (slot + 2 == call.operands.size() && call.subject.has_scalar) {
            arguments.push_back(&call.scalar);
            unchecked.push_back(&scalar);
        }
    }
    if (call.checked && call.workspace != Call::Workspace::none) {
        return run_in_workspace(op, call, stream, arrays, arguments.data());
    }
    if (call.checked) {
        return ninetoothed_operator_run(op, stream, arguments.data(), nullptr);
    }
    const int keys[] = {call.output().ndim, call.output().dtype, call.subject.block_size};
    return ninetoothed_operator_launch(op, call.output().device, stream, unchecked.data(),
                                       keys + call.subject.ranks.empty());
}

void try_on_gpu(Choices &choices, const Call &call, Results faults) {
    for (const Operand &operand : call.operands) {
        if (faults == 0 && call.subject.kind == Kind::broadcast &&
            has_endless_parts(call.output(), operand)) {
            return;
        }
    }
    const GpuSetting setting(choices);
    const auto run = [&](bool repeats) {
        const NineToothedOperator *op = kept_operator(call.subject, repeats);
        return setting.run([&](NineToothedStream stream) { return invoke(op, call, stream); });
    };
    const GpuOutcome outcome = run(true);
    // A new thread remembers no schedule.
    GpuOutcome afresh;
    if (call.subject.has_steps || call.workspace != Call::Workspace::none) {
        std::thread([&] { afresh = run(true); }).join();
    } else {
        afresh = run(false);
    }
    if (outcome.interrupted || afresh.interrupted) {
        return;
    }
    REQUIRE(outcome.result == afresh.result && outcome.launches == afresh.launches);
    REQUIRE(outcome.allocations == afresh.allocations);
    REQUIRE(outcome.digest == afresh.digest || outcome.allocations > 0);

    Results excuses = call.subject.limits | (is_vast(call) ? refusals_of_the_vast : 0);
    for (const Operand &operand : call.operands) {
        excuses |= operand.faults() == 0 ? setting.faults(operand) : 0;
    }
    // The stand-in has no room for a copy of a large input.
    if (descriptor_faults(call) == 0) {
        const bool all_fit = std::all_of(call.operands.begin(), call.operands.end(), Memory::fits);
        excuses |= all_fit ? 0 : only(NINETOOTHED_INSUFFICIENT_WORKSPACE);
        const bool may_repeat = repeats_of(call) != Repeats::none;
        excuses |= may_repeat ? only(NINETOOTHED_BAD_TENSOR_STRIDES) : 0;
    }
    if (outcome.result != NINETOOTHED_SUCCESS) {
        REQUIRE((faults | excuses) & only(outcome.result));
        ++tally.refused;
    } else {
        REQUIRE(faults == 0);
        REQUIRE(!shapes_agree(call) || (outcome.launches == 0) == call.output().is_empty());
    }
}

// Small whole numbers, so that no order of summing can change a result.
std::vector<std::vector<Number>> write_inputs(const Call &call, Noise &noise) {
    const size_t count = call.operands.size() - 1;
    for (size_t slot = 0; slot < count; ++slot) {
        const Operand &input = call.operands[slot];
        for (char *element : input.elements(input.shape)) {
            store(element, input.dtype, static_cast<int>(noise() % 15) - 7);
        }
    }
    std::vector<std::vector<Number>> inputs;
    for (size_t slot = 0; slot < count; ++slot) {
        const Operand &input = call.operands[slot];
        const Operand &whole = call.subject.kind == Kind::broadcast ? call.output() : input;
        inputs.push_back(load_all(input.elements(whole.shape), input.dtype));
    }
    return inputs;
}

bool is_slow_to_check(const Call &call) {
    return call.subject.kind == Kind::lettered &&
           static_cast<double>(call.operands[0].count()) * call.output().shape.back() > 3e5;
}

void try_on_cpu(const Call &call, Results faults, Memory &memory) {
    const Operand &output = call.output();
    if (faults != 0) {
        for (const Operand &operand : call.operands) {
            const bool on_gpu = operand.device == NINETOOTHED_CUDA;
            faults |= on_gpu ? only(NINETOOTHED_BAD_PARAM) : 0;
        }
        faults |= is_vast(call) ? refusals_of_the_vast : 0;
        memory.remember();
        REQUIRE(faults & only(invoke(call.subject.built, call, nullptr)));
        REQUIRE(memory.unchanged());
        ++tally.refused;
        return;
    }
    const bool agree = shapes_agree(call);
    if (!std::all_of(call.operands.begin(), call.operands.end(), Memory::fits) ||
        (!agree && is_vast(call)) || is_slow_to_check(call)) {
        return;
    }
    const std::vector<std::vector<Number>> inputs = write_inputs(call, memory.noise);
    memory.remember();
    const NineToothedResult result = invoke(call.subject.built, call, nullptr);
    if (result != NINETOOTHED_SUCCESS) {
        REQUIRE(result == NINETOOTHED_BAD_TENSOR_STRIDES
                    ? repeats_of(call) == Repeats::some
                    : is_vast(call) && (refusals_of_the_vast & only(result)));
        REQUIRE(memory.unchanged());
        return;
    }
    // With unequal shapes it must still stay inside the arrays.
    const std::vector<char *> elements = output.elements(output.shape);
    REQUIRE(memory.unchanged(elements, element_size(output.dtype)));
    if (agree) {
        const std::vector<Number> expected =
            call.subject.reference(call.operands, inputs, call.scalar);
        for (size_t index = 0; index < elements.size(); ++index) {
            REQUIRE(load(elements[index], output.dtype) == convert(expected[index], output.dtype));
        }
        ++tally.compared;
    }
}

void try_call(Choices &choices, Call call) {
    call.checked |= !can_be_launched(call);
    Memory memory(choices.bytes(1));
    for (Operand &operand : call.operands) {
        memory.place(operand);
    }
    if (call.subject.kind == Kind::alike && choices.one_in(8)) {
        call.operands.front() = call.output();
    }
    const Results faults = faults_of(call);
    if (call.output().device == NINETOOTHED_CUDA) {
        try_on_gpu(choices, call, faults);
    } else if (call.subject.built) {
        try_on_cpu(call, faults, memory);
    }
}

} // namespace

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    Choices choices(bytes, size);
    Call call = choose_call(choices);
    try_call(choices, call);
    for (int count = choices.below(4); count > 0; --count) {
        vary(choices, call);
        try_call(choices, call);
    }
    return 0;
}

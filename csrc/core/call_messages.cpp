// What a call says when it fails, or when it is asked to log.
#include "core/array.hpp"
#include "core/call.hpp"
#include "core/error.hpp"

#include <cstdio>

namespace ninetoothed::core {
namespace {

bool reads_a_stride(const std::vector<Node> &nodes, int root) {
    std::vector<bool> reads;
    for (int index = 0; index <= root; ++index) {
        const Node &node = nodes[index];
        reads.push_back(node.operation >= Node::Operation::add
                            ? reads[node.first] || reads[node.second]
                            : node.operation == Node::Operation::stride);
    }
    return reads.back();
}

} // namespace

NineToothedResult Call::refuse_check(int stopped) const {
    const Program::Failure failure = program_.failure(stopped);
    const Program::Values &values = program_.messages[failure.condition];
    if (failure.overflowed || program_.run(values.section, registers_) != Program::passed) {
        return refuse_shapes("checking the sizes overflows 64 bits");
    }
    const Check &check = op_.record.checks[specialization_.checks[failure.condition]];
    return refuse_with(check, values, check.condition);
}

NineToothedResult Call::refuse_with(const Check &check, const Program::Values &values,
                                    int cause) const {
    std::string message = check.message;
    size_t place = 0;
    for (const Register value : values.registers) {
        place = message.find("{}", place);
        if (place != message.npos) {
            message.replace(place, 2, std::to_string(registers_[value]));
        }
    }
    return refuse_shapes(message, reads_a_stride(op_.record.nodes, cause));
}

NineToothedResult Call::refuse_repeats(size_t slot, const View &output) const {
    return fail(NINETOOTHED_BAD_TENSOR_STRIDES,
                "%s: the output `%s` has shape %s and strides %s, so an element would be written "
                "twice; give each element its own memory",
                name(), name_of(slot), format_sizes(output.shape, output.ndim).text,
                format_sizes(output.strides, output.ndim).text);
}

NineToothedResult Call::refuse_shapes(const std::string &reason, bool for_strides) const {
    std::string shapes;
    for (size_t slot = 0; slot < specialization_.parameters.size(); ++slot) {
        const Parameter &parameter = specialization_.parameters[slot];
        if (parameter.kind == Parameter::Kind::array) {
            const int64_t *sizes = input(slot) + 1;
            const int rank = static_cast<int>(parameter.shape.size());
            shapes += std::string(shapes.empty() ? "; the shapes are " : ", ") + name_of(slot) +
                      ": " + format_sizes(sizes, rank).text;
            if (for_strides) {
                shapes += std::string(" with strides ") + format_sizes(sizes + rank, rank).text;
            }
        }
    }
    return fail(for_strides ? NINETOOTHED_BAD_TENSOR_STRIDES : NINETOOTHED_BAD_TENSOR_SHAPE,
                "%s: %s%s", name(), reason.c_str(), shapes.c_str());
}

NineToothedResult Call::refuse_variants(int device_type, int stopped) const {
    return fail(NINETOOTHED_NOT_IMPLEMENTED, "no variant of %s suits this call, not even %s",
                specialization_.is_callee ? name() : describe_point(op_.record, point_).c_str(),
                describe_refusal(program_.choices[device_type].back(), stopped).c_str());
}

std::string Call::describe_refusal(const Program::Choice &choice, int stopped,
                                   const Operator::Loaded *loaded) const {
    const Variant &variant = *choice.variant;
    if (stopped == Program::passed) {
        return loaded && loaded->is_rejected()
                   ? variant.name + ", since " + loaded->rejection.message
                   : variant.name + ", which has no code for this device";
    }
    const size_t guard = program_.failure(stopped).condition;
    if (guard == variant.guards.size()) {
        return variant.name + ", whose arguments overflow 64 bits";
    }
    return variant.name + ", which needs: " + op_.record.guards[variant.guards[guard]].description;
}

void Call::log(int device_type, const std::string &event) const {
    const std::string step =
        specialization_.is_callee ? ", step " + specialization_.name + "," : "";
    std::fprintf(stderr, "ninetoothed: %s%s on %s %s\n", describe_point(op_.record, point_).c_str(),
                 step.c_str(), device_names[device_type], event.c_str());
}

} // namespace ninetoothed::core

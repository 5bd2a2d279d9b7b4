#include "core/path.hpp"

#include "core/array.hpp"
#include "core/record.hpp"
#include "core/record_reading.hpp"
#include "core/scalar.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

namespace ninetoothed::core {
namespace {

int read_value(const Json &node, const Record &record, Path &path) {
    path.values.push_back(node.position(record.nodes.size()));
    return static_cast<int>(path.values.size()) - 1;
}

Real read_real(const Json &json, const Record &record, const Specialization &function, Path &path) {
    using Operation = Real::Operation;
    const auto operation = read_real_operation(json.item(0));
    if (operation >= Operation::floor) {
        throw Malformed("a step takes an integer for a float");
    }
    const auto operand = [&](int index) { return json.item(index).position(path.reals.size()); };
    switch (operation) {
    case Operation::constant:
        return {operation, json.item(1).integer(), 0};
    case Operation::scalar: {
        const int slot = json.item(1).position(function.parameters.size());
        if (function.parameters[slot].kind != Parameter::Kind::scalar) {
            throw Malformed("a step reads a scalar that its function lacks");
        }
        return {operation, slot, 0};
    }
    case Operation::integer:
        return {operation, read_value(json.item(1), record, path), 0};
    default:
        return {operation, operand(1), operand(operation < Operation::add ? 1 : 2)};
    }
}

StepArgument read_view(const Json &json, const Record &record, const Specialization &function,
                       Path &path) {
    const size_t base = json["base"].position(function.parameters.size() + path.scratch.size());
    const size_t rank = json["shape"].items().size();
    if (rank > max_ndim || json["strides"].items().size() != rank ||
        (base < function.parameters.size() &&
         function.parameters[base].kind != Parameter::Kind::array)) {
        throw Malformed("a step takes a view that cannot be");
    }
    const int position = read_value(json["offset"], record, path);
    for (const char *name : {"shape", "strides"}) {
        for (const Json &node : json[name].items()) {
            read_value(node, record, path);
        }
    }
    return {StepArgument::Kind::view, position, static_cast<int>(base), static_cast<int>(rank)};
}

StepArgument read_integer(const Json &json, const Record &record, const Specialization &function,
                          Path &path) {
    const Node &node = record.nodes[json.position(record.nodes.size())];
    if (node.operation == Node::Operation::scalar &&
        size_t(node.first) < function.parameters.size()) {
        return {StepArgument::Kind::scalar, static_cast<int>(node.first)};
    }
    return {StepArgument::Kind::integer, read_value(json, record, path)};
}

Scratch read_scratch(const Json &json, const Record &record, const Specialization &function,
                     Path &path) {
    Scratch scratch{read_value(json["size"], record, path), std::nullopt};
    if (const Json *substitute = json.find("substitute")) {
        const size_t count = function.parameters.size();
        const int slot = (*substitute)["parameter"].position(count + path.scratch.size());
        if (size_t(slot) < count && function.parameters[slot].kind != Parameter::Kind::array) {
            throw Malformed("what stands in for a scratch array is not an array");
        }
        scratch.substitute = {read_value((*substitute)["condition"], record, path), slot,
                              read_value((*substitute)["offset"], record, path)};
    }
    return scratch;
}

void note_use(const Path &path, size_t base, const Parameter &use, Specialization &function) {
    const size_t count = function.parameters.size();
    while (base >= count && path.scratch[base - count].substitute) {
        base = path.scratch[base - count].substitute->parameter;
    }
    if (base < count) {
        function.parameters[base].touched |= use.touched;
        function.parameters[base].written |= use.written;
    }
}

Step read_step(const Json &json, const Record &record, Specialization &function,
               size_t first_callee, Path &path) {
    const size_t callee_count = record.specializations.size() - first_callee;
    Step step{static_cast<int>(first_callee) + json["callee"].position(callee_count), {}, {}};
    if (const Json *condition = json.find("condition")) {
        step.condition = read_value(*condition, record, path);
    }
    const Specialization &callee = record.specializations[step.callee];
    if (json["arguments"].items().size() != callee.parameters.size()) {
        throw Malformed("a step's arguments are not those of its kernel");
    }
    for (const Parameter &parameter : callee.parameters) {
        const Json &given = json["arguments"].item(step.arguments.size());
        StepArgument argument{StepArgument::Kind::constant};
        if (parameter.kind == Parameter::Kind::array) {
            argument = read_view(given, record, function, path);
            if (!callee.broadcasts && size_t(argument.rank) != parameter.shape.size()) {
                throw Malformed("a step's view has another rank than its kernel takes");
            }
        } else if (parameter.kind == Parameter::Kind::scalar && given.find("real")) {
            argument = {StepArgument::Kind::real, given["real"].position(path.reals.size())};
        } else if (parameter.kind == Parameter::Kind::scalar) {
            argument = read_integer(given["integer"], record, function, path);
        }
        if (argument.kind == StepArgument::Kind::view) {
            note_use(path, argument.base, parameter, function);
        }
        step.arguments.push_back(argument);
    }
    return step;
}

} // namespace

void PathNumbers::work_out_reals(const Path &path, const Specialization &function) noexcept {
    double *next = reals.data();
    for (const auto &[operation, first, second] : path.reals) {
        if (operation == Real::Operation::constant) {
            *next++ = scalar_value(first, NINETOOTHED_FLOAT64);
        } else if (operation == Real::Operation::scalar) {
            *next++ = scalar_value(scalars[first], function.parameters[first].dtype);
        } else if (operation == Real::Operation::integer) {
            *next++ = static_cast<double>(integers[first]);
        } else {
            *next++ = calculate(operation, reals[first], reals[second]);
        }
    }
}

NineToothedResult PathNumbers::convert(const StepArgument &number, const char *name, int dtype,
                                       int64_t &bits) const noexcept {
    if (number.kind == StepArgument::Kind::real) {
        return convert_scalar(name, reals[number.position], dtype, bits);
    }
    const auto &table = number.kind == StepArgument::Kind::scalar ? scalars : integers;
    return convert_scalar(name, table[number.position], dtype, bits);
}

bool Path::suits(int traced_architecture) const noexcept {
    return architectures.empty() ||
           std::count(architectures.begin(), architectures.end(), traced_architecture) > 0;
}

int traced_architecture(const std::vector<Path> &paths, int architecture) noexcept {
    int best = 0;
    for (const Path &path : paths) {
        for (const int each : path.architectures) {
            if (each == architecture ||
                each < std::min(architecture, first_exclusive_architecture)) {
                best = std::max(best, each);
            }
        }
    }
    return best;
}

Path read_path(const Json &json, const Record &record, Specialization &function,
               size_t first_callee) {
    Path path{};
    path.device = read_word<int>(json["device"], device_names);
    path.guards = read_positions(json["guards"], record.guards.size());
    if (const Json *architectures = json.find("architectures")) {
        path.architectures = read_positions(*architectures, INT_MAX);
    }
    if (const Json *candidate = json.find("candidate")) {
        path.candidate = candidate->position(INT_MAX);
    }
    path.checks = read_positions(json["checks"], record.checks.size());
    if (const Json *refusal = json.find("refusal")) {
        path.checks.push_back(refusal->position(record.checks.size()));
    }
    for (const Json &scratch : json["scratch"].items()) {
        path.scratch.push_back(read_scratch(scratch, record, function, path));
    }
    for (const Json &real : json["reals"].items()) {
        path.reals.push_back(read_real(real, record, function, path));
    }
    for (const Json &step : json["steps"].items()) {
        path.steps.push_back(read_step(step, record, function, first_callee, path));
    }
    return path;
}

} // namespace ninetoothed::core

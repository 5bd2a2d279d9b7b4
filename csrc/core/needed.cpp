#include "core/needed.hpp"

namespace ninetoothed::core {
namespace {

// The expressions that a launch evaluates. Checks are not among them: only `<op>_run` makes those.
std::vector<int64_t> expressions_of(const Record &record, const Specialization &specialization) {
    std::vector<int64_t> nodes{specialization.programs};
    for (const Variant &variant : specialization.variants) {
        for (const int guard : variant.guards) {
            nodes.push_back(record.guards[guard].condition);
        }
        nodes.insert(nodes.end(), variant.arguments.begin(), variant.arguments.end());
        nodes.insert(nodes.end(), variant.grid.begin(), variant.grid.end());
    }
    for (const Path &path : specialization.shortcuts) {
        for (const int guard : path.guards) {
            nodes.push_back(record.guards[guard].condition);
        }
        for (const int check : path.checks) {
            nodes.push_back(record.checks[check].condition);
        }
        nodes.insert(nodes.end(), path.values.begin(), path.values.end());
    }
    return nodes;
}

// The parameter that a node reads directly, or -1.
int64_t parameter_of(const Record &record, const Node &node) {
    using Operation = Node::Operation;
    switch (node.operation) {
    case Operation::address:
    case Operation::scalar:
    case Operation::size:
    case Operation::stride:
    case Operation::walk_stride:
        return node.first;
    case Operation::group_rank:
    case Operation::group_size:
    case Operation::group_stride:
        return record.groups[node.first].parameter;
    default:
        return -1;
    }
}

} // namespace

void mark_needed_parameters(Record &record) {
    // Specializations share nodes, so each node notes the last one that has been through it.
    std::vector<const Specialization *> visitor(record.nodes.size());
    for (Specialization &specialization : record.specializations) {
        if (specialization.is_callee || !specialization.paths.empty()) {
            continue;
        }
        std::vector<Parameter> &parameters = specialization.parameters;
        for (size_t slot = 0; slot < parameters.size(); ++slot) {
            parameters[slot].needed = parameters[slot].touched;
            for (const TunedEntry &entry : specialization.tuned) {
                parameters[slot].needed |= !entry.shapes[slot].empty();
            }
        }
        std::vector<int64_t> waiting = expressions_of(record, specialization);
        while (!waiting.empty()) {
            const int64_t position = waiting.back();
            waiting.pop_back();
            if (visitor[position] == &specialization) {
                continue;
            }
            visitor[position] = &specialization;
            const Node &node = record.nodes[position];
            if (node.operation >= Node::Operation::add) {
                waiting.insert(waiting.end(), {node.first, node.second});
            } else if (const int64_t slot = parameter_of(record, node);
                       size_t(slot) < parameters.size()) {
                parameters[slot].needed = true;
            }
        }
    }
}

} // namespace ninetoothed::core

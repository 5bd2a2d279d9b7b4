#include "core/dependencies.hpp"

#include <algorithm>

namespace ninetoothed::core {
namespace {

using Operation = Node::Operation;
constexpr uint64_t all_bits = UINT64_MAX;

// What must be known of a node.
struct Need {
    // Always a run of the lowest.
    uint64_t bits = 0;
    // How far it lies from the address that it moves with.
    bool distance = false;
};

std::vector<Need> needs_of_calls(const Record &record, bool of_schedules) {
    std::vector<Need> needs(record.nodes.size());
    const auto need_all = [&](int position) { needs[position].bits = all_bits; };
    const auto need_guards = [&](const std::vector<int> &guards) {
        for (const int guard : guards) {
            need_all(record.guards[guard].condition);
        }
    };
    const auto need_argument = [&](int position) {
        const Node &node = record.nodes[position];
        if (of_schedules && node.moves_with >= 0) {
            needs[position].distance = true;
        } else if (node.operation != Operation::address && node.operation != Operation::scalar) {
            need_all(position);
        }
    };
    for (const Check &check : record.checks) {
        need_all(check.condition);
    }
    for (const Specialization &specialization : record.specializations) {
        need_all(specialization.programs);
        for (const auto *paths : {&specialization.paths, &specialization.shortcuts}) {
            for (const Path &path : *paths) {
                need_guards(path.guards);
                std::for_each(path.values.begin(), path.values.end(), need_all);
            }
        }
        for (const Variant &variant : specialization.variants) {
            if (of_schedules || !(variant.planned || specialization.is_callee)) {
                need_guards(variant.guards);
                std::for_each(variant.arguments.begin(), variant.arguments.end(), need_argument);
                std::for_each(variant.grid.begin(), variant.grid.end(), need_all);
            }
        }
    }
    return needs;
}

void pass_on_distance(const Record &record, const Node &node, std::vector<Need> &needs) {
    if (node.operation == Operation::multiply) {
        Need &unrounded = needs[record.nodes[node.first].first];
        unrounded.distance = true;
        unrounded.bits |= record.nodes[node.second].power_of_two() - 1;
        return;
    }
    const bool first_moves = record.nodes[node.first].moves_with >= 0;
    needs[first_moves ? node.first : node.second].distance = true;
    needs[first_moves ? node.second : node.first].bits = all_bits;
}

void pass_on_bits(const Record &record, const Node &node, uint64_t bits, std::vector<Need> &needs) {
    const uint64_t divisor = record.nodes[node.second].power_of_two();
    uint64_t first = all_bits, second = all_bits;
    if (node.operation == Operation::add || node.operation == Operation::multiply) {
        first = second = bits;
    } else if (node.operation == Operation::modulo && divisor != 0) {
        first = bits & (divisor - 1);
    } else if (node.operation == Operation::floor_divide && divisor != 0) {
        first = bits * divisor | (divisor - 1);
    }
    needs[node.first].bits |= first;
    needs[node.second].bits |= second;
}

} // namespace

Dependencies find_dependencies(const Record &record, bool of_schedules) {
    std::vector<Need> needs = needs_of_calls(record, of_schedules);
    Dependencies found;
    // A node's operands come before it.
    for (size_t position = record.nodes.size(); position-- > 0;) {
        const Node &node = record.nodes[position];
        const auto [bits, distance] = needs[position];
        if (node.operation < Operation::add) {
            found.address_bits |= node.operation == Operation::address ? bits : 0;
            found.on_scalars |= node.operation == Operation::scalar && bits != 0;
            continue;
        }
        if (distance) {
            pass_on_distance(record, node, needs);
        }
        if (bits != 0) {
            pass_on_bits(record, node, bits, needs);
        }
    }
    return found;
}

} // namespace ninetoothed::core

// Programs run in any order, so one that reads what another writes gets no certain value. Such an
// input is copied, and the result is as if it had been read first. But inside one program a load
// does see an earlier store, and kernels rely on that: a scan reads `h[:-1]` and writes `h[1:]`,
// and attention appends to the cache that it then reads. Those inputs must not be copied.
#include "core/overlap_rules.hpp"

#include <algorithm>
#include <cstdlib>

namespace ninetoothed::core {
namespace {

using Reach = Footprint::Reach;

bool contains(const std::vector<int> &list, int value) {
    return std::find(list.begin(), list.end(), value) != list.end();
}

uint32_t as_bits(const std::vector<int> &dimensions) {
    uint32_t bits = 0;
    for (const int dimension : dimensions) {
        bits |= dimension < max_ndim ? 1u << dimension : 0;
    }
    return bits;
}

// A guess for a record with no footprints: a program goes along a dimension by itself if the
// number of programs does not grow with its size.
uint32_t dimensions_outside_the_grid(const Record &record, const Specialization &specialization,
                                     const Parameter &output) {
    using Operation = Node::Operation;
    const auto is_like_output = [&](int64_t slot) {
        return size_t(slot) < specialization.parameters.size() &&
               specialization.parameters[slot].shape.size() == output.shape.size();
    };
    const Node &programs = record.nodes[specialization.programs];
    if (programs.operation == Operation::constant && programs.first == 1) {
        return UINT32_MAX;
    }
    // The grid may have been worked out from a size that is fixed.
    uint32_t inside = 0;
    for (size_t dimension = 0; dimension < output.shape.size(); ++dimension) {
        inside |= output.shape[dimension] == Parameter::any_size ? 0 : 1u << dimension;
    }
    std::vector<bool> is_used(specialization.programs + 1);
    is_used.back() = true;
    // A node's operands come before it.
    for (size_t position = is_used.size(); position-- > 0;) {
        const Node &node = record.nodes[position];
        if (!is_used[position]) {
            continue;
        }
        if (node.operation >= Operation::add) {
            is_used[node.first] = is_used[node.second] = true;
        } else if (node.operation == Operation::size && is_like_output(node.first)) {
            inside |= 1u << node.second;
        } else if (node.operation == Operation::group_size &&
                   is_like_output(record.groups[node.first].parameter)) {
            inside |= as_bits(record.groups[node.first].dimensions);
        }
    }
    return ~inside;
}

int64_t distinct_bytes(const View &view) noexcept {
    int64_t bytes = view.element_size;
    for (int axis = 0; axis < view.ndim; ++axis) {
        bytes *= view.strides[axis] == 0 ? 1 : view.shape[axis];
    }
    return bytes;
}

// Whether one array is the other, moved by whole steps along one of these dimensions.
bool is_moved_along(uint32_t dimensions, const View &output, const View &input) noexcept {
    if (output.ndim != input.ndim || output.element_size != input.element_size) {
        return false;
    }
    const int64_t distance = std::abs(bytes_between(output.data, input.data));
    bool is_moved = false;
    for (int axis = 0; axis < output.ndim; ++axis) {
        if (output.shape[axis] > 1 && input.shape[axis] > 1 &&
            output.strides[axis] != input.strides[axis]) {
            return false;
        }
        const View &longer = output.shape[axis] > input.shape[axis] ? output : input;
        if ((dimensions >> axis & 1) != 0 && longer.shape[axis] > 1 && longer.strides[axis] != 0) {
            const int64_t step = std::abs(longer.strides[axis]) * longer.element_size;
            is_moved |= distance % step == 0 && distance / step < longer.shape[axis];
        }
    }
    return is_moved;
}

} // namespace

OverlapRules::OverlapRules(const Record &record, const Specialization &specialization)
    : elementwise(std::any_of(specialization.variants.begin(), specialization.variants.end(),
                              [](const Variant &variant) { return variant.planned; })) {
    const std::vector<Parameter> &parameters = specialization.parameters;
    const auto is_filled = [&](const Parameter &each) {
        return each.written && (each.footprint ? each.footprint->filled : elementwise);
    };
    const auto output_count = std::count_if(parameters.begin(), parameters.end(),
                                            [](const Parameter &each) { return each.written; });
    const bool has_rules = !specialization.broadcasts && specialization.paths.empty();
    for (size_t slot = 0; has_rules && slot < parameters.size(); ++slot) {
        const Parameter &each = parameters[slot];
        // A jagged array's shape and strides do not say where its elements are.
        const bool is_jagged = each.footprint && each.footprint->reach == Reach::jagged;
        if (each.kind == Parameter::Kind::array && each.touched && !is_jagged) {
            // `weight = weight.to(float32)` stores an input's own values back, which does no harm.
            const bool may_be_input = each.read && output_count > 1 &&
                                      (!each.footprint || contains(each.footprint->after, slot));
            // Through a pointer that it reads too, a kernel may add up with atomics.
            const bool is_stored = is_filled(each) || (!each.footprint && !each.read);
            arrays.push_back({static_cast<int>(slot), static_cast<int>(arrays.size()),
                              is_stored && !may_be_input});
        }
    }

    for (const Array &first : arrays) {
        const Parameter &output = parameters[first.slot];
        for (const Array &second : arrays) {
            const Parameter &other = parameters[second.slot];
            const bool both_filled =
                first.slot < second.slot && is_filled(output) && is_filled(other);
            // Outputs that are written only in part may well be written in different parts.
            if (!output.written || (other.written && !both_filled)) {
                continue;
            }
            Pair pair = {first, second, is_filled(output), both_filled, true, false, false,
                         false, 0};
            if (other.footprint && output.footprint) {
                const Footprint &own = *other.footprint;
                pair.indexed = own.reach == Reach::indexed;
                pair.works_in_place = contains(own.alike, first.slot) ||
                                      (pair.indexed && output.footprint->reach == Reach::indexed);
                pair.reads_back = contains(own.after, first.slot);
                pair.reads_in_next_turn = contains(own.looped, first.slot);
                pair.stepped = as_bits(own.stepped) | as_bits(output.footprint->stepped);
            } else if (elementwise) {
                pair.reads_in_next_turn = true;
            } else {
                pair.indexed = pair.reads_back = true;
                // A step's grid is worked out by its function, so its inputs carry the guess.
                pair.stepped = other.footprint
                                   ? as_bits(other.footprint->stepped)
                                   : dimensions_outside_the_grid(record, specialization, output);
            }
            pairs.push_back(pair);
        }
    }
}

OverlapRules::Verdict OverlapRules::judge(const Pair &pair, const View &output, const View &other,
                                          int64_t programs) noexcept {
    const bool identical = are_identical(output, other);
    if (pair.both_filled) {
        // As with two assignments to one variable, the later store stands.
        return identical && pair.works_in_place ? Verdict::harmless : Verdict::refuse;
    }
    const bool may_see_stores = pair.reads_back || pair.reads_in_next_turn;
    if (identical && pair.works_in_place) {
        if (pair.output.needs_distinct_elements && repeats_an_element(output)) {
            return Verdict::copy;
        }
        return may_see_stores ? Verdict::share : Verdict::harmless;
    }
    // As a cache is, beside the view of it that takes the new entry.
    const int64_t more_bytes = distinct_bytes(other) - distinct_bytes(output);
    const bool is_larger = more_bytes > 0;
    // As a cache is while it has one entry, or when it is written flat and read by pages.
    const bool is_another_view = !std::equal(output.shape, output.shape + output.ndim, other.shape,
                                             other.shape + other.ndim) &&
                                 (!pair.output_filled || more_bytes == 0);
    const bool has_no_race = programs == 1 && !pair.works_in_place;
    if (pair.reads_back && (identical || is_larger || is_another_view || has_no_race)) {
        return Verdict::share;
    }
    if (may_see_stores && is_moved_along(pair.stepped, output, other)) {
        return Verdict::share;
    }
    // A gather from a large array reads little of it, and only the kernel knows which part.
    return pair.indexed && is_larger ? Verdict::share : Verdict::copy;
}

} // namespace ninetoothed::core

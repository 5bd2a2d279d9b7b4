// What the arrays of one specialization may share, worked out once from the launch record.
#pragma once

#include "core/plan.hpp"
#include "core/record.hpp"

namespace ninetoothed::core {

struct OverlapRules {
    // An array that the kernel reads or writes.
    struct Array {
        // Among the operator's parameters, and among `arrays`.
        int slot, position;
        // It is written, and no call is right if two of its indices name one element.
        bool needs_distinct_elements;
    };

    // An output, and another array that may share memory with it.
    struct Pair {
        Array output, other;
        // Every call stores to all of `output`.
        bool output_filled;
        // Every call stores to all of both, so they cannot both be right. If not, `other` is only
        // read.
        bool both_filled;
        // If they are identical, no program reaches what another one writes.
        bool works_in_place;
        // The kernel chooses for itself which elements of `other` it reads.
        bool indexed;
        // A load of `other` may follow a store to `output`: further down the body, or in the next
        // turn of a loop.
        bool reads_back, reads_in_next_turn;
        // A bit for each dimension that one program goes along, an index at a time.
        uint32_t stepped;
    };

    // What to do about a pair that shares memory.
    enum class Verdict {
        // The result is the same with a copy of `other` as without.
        harmless,
        // The kernel may mean to read what it wrote, which a copy would hide.
        share,
        copy,
        refuse
    };

    OverlapRules(const Record &record, const Specialization &specialization);

    static Verdict judge(const Pair &pair, const View &output, const View &other,
                         int64_t programs) noexcept;

    std::vector<Array> arrays;
    std::vector<Pair> pairs;
    // Each element of an output depends on the same element of the inputs alone.
    bool elementwise;
};

} // namespace ninetoothed::core

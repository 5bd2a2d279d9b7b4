// The planner's reasoning about memory, against listing every element.
#include "core/plan.hpp"
#include "support.hpp"

#include <algorithm>
#include <set>

using namespace ninetoothed::core;

namespace {

Random random_numbers;

Sizes random_sizes(size_t count, const Sizes &choices) {
    Sizes sizes(count);
    std::generate(sizes.begin(), sizes.end(), [&] { return random_numbers.among(choices); });
    return sizes;
}

const Sizes some_strides = {0, 1, 1, -1, 2, 3, 4, -4, 6, 8, 12, -12, 17, 24};

void test_overlap_is_exact_for_small_arrays() {
    static char memory[16384];
    int outcomes[3] = {};
    for (int round = 0; round < 20000 && check_failures == 0; ++round) {
        const Sizes shape = random_sizes(random_numbers.below(4), {1, 2, 3, 4});
        const Sizes strides = random_sizes(shape.size(), some_strides);
        const Sizes others = round % 2 ? strides : random_sizes(shape.size(), some_strides);
        const int size = 1 << random_numbers.below(4), other_size = 1 << random_numbers.below(4);
        const int64_t distance = random_numbers.below(81) - 40;

        const Sizes offsets = list_offsets(shape, strides),
                    other_offsets = list_offsets(shape, others);
        bool shared = false;
        for (const int64_t offset : offsets) {
            for (const int64_t other : other_offsets) {
                const int64_t gap = distance + other * other_size - offset * size;
                shared |= gap < size && gap > -other_size;
            }
        }
        const bool identical = distance == 0 && size == other_size && offsets == other_offsets;
        const Overlap expected = identical ? Overlap::identical
                                 : shared  ? Overlap::partial
                                           : Overlap::none;
        CHECK_EQUAL(find_overlap(shape.size(), shape.data(), {memory + 8192, size, strides.data()},
                                 {memory + 8192 + distance, other_size, others.data()}),
                    expected);
        ++outcomes[static_cast<int>(expected)];
    }
    CHECK(*std::min_element(outcomes, outcomes + 3) > 10);
}

void test_arrays_of_two_shapes_and_an_array_with_itself() {
    static char memory[16384];
    int tangled_but_distinct = 0;
    for (int round = 0; round < 20000 && check_failures == 0; ++round) {
        Sizes shapes[2], strides[2], offsets[2];
        View views[2];
        for (int side = 0; side < 2; ++side) {
            const int rank = static_cast<int>(random_numbers.below(5));
            shapes[side] = random_sizes(rank, {1, 2, 3, 4});
            strides[side] = random_sizes(rank, some_strides);
            offsets[side] = list_offsets(shapes[side], strides[side]);
            const int64_t start = random_numbers.below(40);
            views[side] = {memory + 8192 + 4 * start, 4, rank, shapes[side].data(),
                           strides[side].data()};
            for (int64_t &offset : offsets[side]) {
                offset += start;
            }
        }
        const std::set<int64_t> first(offsets[0].begin(), offsets[0].end());
        const auto is_in_first = [&](int64_t offset) { return first.count(offset) > 0; };
        CHECK_EQUAL(share_memory(views[0], views[1]),
                    std::any_of(offsets[1].begin(), offsets[1].end(), is_in_first));
        const bool repeats = first.size() < offsets[0].size();
        CHECK_EQUAL(repeats_an_element(views[0]), repeats);
        tangled_but_distinct +=
            !repeats && may_overlap_itself(views[0].ndim, views[0].shape, views[0].strides);
    }
    CHECK(tangled_but_distinct > 100);
}

void test_large_views_that_interleave_do_not_overlap() {
    static float start[4097];
    const int64_t shape[] = {1000000, 4096}, halves[] = {8192, 1}, alternate[] = {8192, 2};
    CHECK(find_overlap(2, shape, {start, 4, halves}, {start + 4096, 4, halves}) == Overlap::none);
    CHECK(find_overlap(2, shape, {start, 4, halves}, {start + 4095, 4, halves}) ==
          Overlap::partial);
    CHECK(find_overlap(2, shape, {start, 4, alternate}, {start + 1, 4, alternate}) ==
          Overlap::none);
}

void test_simplifying_keeps_each_element_with_its_partners() {
    constexpr int operands = 5;
    int outputs_accepted = 0;
    for (int round = 0; round < 5000 && check_failures == 0; ++round) {
        const Sizes shape = random_sizes(random_numbers.below(5), {1, 2, 3, 4});
        Plan<operands> plan = {operands, static_cast<int>(shape.size()), {}, {}, {}};
        std::copy(shape.begin(), shape.end(), plan.shape);
        Sizes strides = random_sizes(shape.size(), some_strides);
        for (Strides &own : plan.strides) {
            std::copy(strides.begin(), strides.end(), own);
            strides = round % 2 ? strides : random_sizes(shape.size(), some_strides);
        }

        const auto list_partners = [&] {
            const Sizes sizes(plan.shape, plan.shape + plan.ndim);
            std::vector<Sizes> partners(list_offsets(sizes, sizes).size());
            for (int operand = 0; operand < operands; ++operand) {
                const Sizes offsets =
                    list_offsets(sizes, {plan.strides[operand], plan.strides[operand] + plan.ndim});
                for (size_t index = 0; index < offsets.size(); ++index) {
                    partners[index].push_back(plan.offsets[operand] + offsets[index]);
                }
            }
            return partners;
        };
        std::vector<Sizes> before = list_partners();
        if (may_overlap_itself(plan.ndim, plan.shape, plan.strides[0])) {
            continue;
        }
        ++outputs_accepted;
        plan.simplify();
        // The output's offsets lead each list, so this also says that it is walked forwards.
        std::sort(before.begin(), before.end());
        CHECK(list_partners() == before);
        const auto same_output = [](const Sizes &x, const Sizes &y) { return x[0] == y[0]; };
        CHECK(std::adjacent_find(before.begin(), before.end(), same_output) == before.end());
    }
    CHECK(outputs_accepted > 1000);
}

void test_merging_joins_what_it_can() {
    int64_t shape[] = {2, 3, 1, 4, 5};
    Strides strides = {120, 40, 7, 5, 1};
    CHECK_EQUAL(merge_axes(5, shape, &strides, 1), 2);
    CHECK(shape[0] == 6 && shape[1] == 20 && strides[0] == 40 && strides[1] == 1);
}

} // namespace

int main() {
    RUN(test_overlap_is_exact_for_small_arrays);
    RUN(test_arrays_of_two_shapes_and_an_array_with_itself);
    RUN(test_large_views_that_interleave_do_not_overlap);
    RUN(test_simplifying_keeps_each_element_with_its_partners);
    RUN(test_merging_joins_what_it_can);
    return check_status();
}

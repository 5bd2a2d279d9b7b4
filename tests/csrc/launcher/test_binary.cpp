// What the binary operators ask of the CUDA driver.
#include "../check.h"
#include "cuda_stand_in.h"

#include <string>
#include <vector>

namespace {

using Sizes = std::vector<int64_t>;

// The stand-in runs nothing, so no memory need be there.
constexpr uintptr_t c_start = 1ul << 40, a_start = 2ul << 40, b_start = 3ul << 40;

struct Array {
    uintptr_t address;
    Sizes shape, strides = {};
    int dtype = NINETOOTHED_FLOAT16;

    NineToothedArray view() const {
        return {reinterpret_cast<void *>(address),
                NINETOOTHED_CUDA,
                dtype,
                static_cast<int>(shape.size()),
                shape.data(),
                strides.empty() ? nullptr : strides.data(),
                0};
    }
};

NineToothedResult add(const Array &c, const Array &a, const Array &b, void *stream = nullptr) {
    const NineToothedArray views[] = {c.view(), a.view(), b.view()};
    return ninetoothed_binary(NINETOOTHED_OP_ADD, views, views + 1, views + 2, stream);
}

const Sizes square = {512, 512}, transposed = {1, 512};

void test_each_layout_takes_its_kernel_in_one_launch() {
    const struct {
        Array b;
        std::string entry;
    } cases[] = {
        {{b_start, square}, "binary_alike16_flat"},
        {{c_start, square}, "binary_alike16_flat"},
        {{b_start + 2, square}, "binary_alike16_shifted"},
        {{b_start, {512}}, "binary_alike16_stretched"},
        {{b_start, {512, 1}}, "binary_alike16_stretched"},
        {{b_start, square, transposed}, "binary_alike16_aligned_transposed"},
        {{b_start, square, {1, 513}}, "binary_alike16_transposed"},
        {{b_start, square, {1024, 2}}, "binary_alike16_gathered"},
        {{b_start, square, {}, NINETOOTHED_FLOAT32}, "binary_mixed32_flat"},
        {{b_start, square, {}, NINETOOTHED_FLOAT64}, "binary_universal64_gathered"},
    };
    for (const auto &each : cases) {
        const int64_t before = stand_in.launches;
        CHECK_SUCCESS(add({c_start, square}, {a_start, square}, each.b));
        CHECK(stand_in.entry == each.entry);
        CHECK_EQUAL(stand_in.launches, before + 1);
    }
    CHECK_EQUAL(stand_in.allocations, 0);
}

void test_a_vast_array_is_launched_in_parts() {
    const Sizes vast = {65537, 32768};
    const int64_t before = stand_in.launches;
    CHECK_SUCCESS(add({c_start, vast}, {a_start, vast}, {b_start, {32768}}));
    CHECK(stand_in.launches > before + 1 && stand_in.launches <= before + 4);
    CHECK(stand_in.entry == std::string("binary_alike16_stretched"));
}

void test_nothing_is_launched_without_elements_or_for_a_misaligned_one() {
    const int64_t before = stand_in.launches;
    CHECK_SUCCESS(add({0, {2, 0}}, {0, {2, 0}}, {0, {2, 1}}));
    CHECK_FAILS(add({c_start, square}, {a_start + 1, square}, {b_start, square}),
                NINETOOTHED_BAD_PARAM, "`a` has an element at");
    CHECK_EQUAL(stand_in.launches, before);
}

void test_an_overlap_is_copied_on_the_stream_and_no_failure_leaks() {
    int device;
    void *context, *stream;
    CHECK(cuDeviceGet(&device, 0) == 0 && cuCtxCreate_v2(&context, 0, device) == 0);
    CHECK(cuStreamCreate(&stream, 0) == 0);
    const auto call = [&] {
        return add({c_start, square}, {c_start, {512}}, {c_start, square, transposed}, stream);
    };
    CHECK_SUCCESS(call());
    const StandIn before = stand_in;
    CHECK_SUCCESS(call());
    CHECK_EQUAL(stand_in.allocations, before.allocations + 2);
    CHECK_EQUAL(stand_in.launches, before.launches + 3);
    CHECK(stand_in.stream == stream);

    const int64_t calls = stand_in.calls - before.calls;
    stand_in.failing_status = 2; // out of memory
    for (int64_t failing = 1; failing <= calls; ++failing) {
        stand_in.failing_call = stand_in.calls + failing;
        CHECK_EQUAL(call(), NINETOOTHED_INSUFFICIENT_WORKSPACE);
        CHECK_EQUAL(stand_in.live_allocations, 0);
    }
    CHECK_SUCCESS(call());
    CHECK_EQUAL(stand_in.live_allocations, 0);
}

void test_a_tiling_that_the_driver_refuses_gives_way() {
    const Array c = {c_start, square, {}, NINETOOTHED_INT8}, a = {a_start, square, {}, c.dtype};
    stand_in.refused_entry = "alike8_flat";
    CHECK_SUCCESS(add(c, a, a));
    stand_in.refused_entry = nullptr;
    CHECK(strstr(stand_in.entry, "alike8") && !strstr(stand_in.entry, "flat"));
}

} // namespace

int main() {
    RUN(test_each_layout_takes_its_kernel_in_one_launch);
    RUN(test_a_vast_array_is_launched_in_parts);
    RUN(test_nothing_is_launched_without_elements_or_for_a_misaligned_one);
    RUN(test_an_overlap_is_copied_on_the_stream_and_no_failure_leaks);
    RUN(test_a_tiling_that_the_driver_refuses_gives_way);
    return check_status();
}

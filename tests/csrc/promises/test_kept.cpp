// A library that was built once goes on working, and one from the future is refused.
//
// The files in ../records are launch records as a release wrote them: `scale_in_steps`, and
// `chain`, which
// ../launcher/test_steps.cpp runs, have format 2, and the rest format 1. Never edit them or make
// them again: when the generator writes something new, add a file.
#include "calls.hpp"

namespace {

using Shape = std::vector<int64_t>;

constexpr uintptr_t first = 1ull << 40, second = 2ull << 40, third = 3ull << 40;
constexpr int float16 = NINETOOTHED_FLOAT16, float32 = NINETOOTHED_FLOAT32;

// Whether the latest launch was of this kernel and grid, and its parameters began so.
bool launched(int kernel, const Shape &grid, const std::vector<uint64_t> &parameters) {
    return stand_in.entry == std::to_string(kernel) &&
           std::equal(grid.begin(), grid.end(), stand_in.grid) &&
           std::equal(parameters.begin(), parameters.end(), stand_in.parameters,
                      [](uint64_t wanted, uint64_t given) { return wanted == given; });
}

template <typename... Arguments>
NineToothedResult run(const KeptOperator &op, const Arguments &...arguments) {
    const void *pointers[] = {&arguments...};
    return ninetoothed_operator_run(&op.tables, nullptr, pointers, nullptr);
}

void test_guards_and_a_scalar() {
    const KeptOperator scale(read_kept_record("scale"));
    const Shape shape = {2, 3, 1024}, reversed = {1, 2, 6}, other = {3, 2, 1024};
    NineToothedArray x = on_gpu(first, float32, shape);
    const NineToothedArray out = on_gpu(second, float32, shape);
    constexpr uint64_t one_half = 0x3f000000;
    CHECK_SUCCESS(run(scale, x, 0.5, out));
    CHECK(launched(0, {24, 1, 1}, {one_half, first, second, 6 * 1024}));
    x.strides = reversed.data();
    CHECK_SUCCESS(run(scale, x, 0.5, out));
    CHECK(launched(3, {24, 1, 1}, {one_half, 0, first, second}));
    CHECK_FAILS(run(scale, on_gpu(first, float32, other), 0.5, out), NINETOOTHED_BAD_TENSOR_SHAPE,
                "x: (3, 2, 1024)");
}

void test_broadcasting() {
    const KeptOperator blend(read_kept_record("blend"));
    const Shape whole = {64, 1024}, row = {1024};
    CHECK_SUCCESS(run(blend, on_gpu(first, float16, whole), on_gpu(second, float16, row),
                      on_gpu(third, float16, whole)));
    CHECK(launched(2, {64, 1, 1}, {64, 1, 1, 1}));
}

void test_planned_variants() {
    const KeptOperator scale(read_kept_record("scale_planned"));
    const Shape shape = {2, 96, 128}, transposed = {96 * 128, 1, 96};
    NineToothedArray x = on_gpu(first, float32, shape);
    x.strides = transposed.data();
    // Tiles of 32 by 32, 4 across and 3 down.
    CHECK_SUCCESS(run(scale, x, 0.5, on_gpu(second, float32, shape)));
    CHECK(launched(3, {24, 1, 1}, {4, 3, 128, 96}));
}

void test_an_input_that_overlaps_the_output_is_copied() {
    const KeptOperator scale(read_kept_record("scale"));
    const Shape shape = {2, 3, 1024};
    const NineToothedArray x = on_gpu(first + 16, float32, shape);
    const int64_t before = stand_in.allocations;
    // Each call has the key of the one before it.
    for (const uintptr_t out : {second, first + 16, first + 16 + 4 * 6 * 1024}) {
        CHECK_SUCCESS(run(scale, x, 0.5, on_gpu(out, float32, shape)));
        CHECK(launched(0, {24, 1, 1}, {0x3f000000, first + 16, out}));
    }
    CHECK_EQUAL(stand_in.allocations, before);
    CHECK_SUCCESS(run(scale, x, 0.5, on_gpu(first + 32, float32, shape)));
    const auto copy = reinterpret_cast<uintptr_t>(stand_in.copied_to);
    CHECK(launched(0, {24, 1, 1}, {0x3f000000, copy, first + 32}) && copy % 256 == 16);
    CHECK(stand_in.copied_from == x.data && stand_in.copied_bytes == 4 * 6 * 1024);
    CHECK(stand_in.allocations == before + 1 && stand_in.live_allocations == 0);
}

void test_tuning_descriptors_and_a_persistent_grid() {
    const KeptOperator matmul(read_kept_record("matmul"));
    const auto multiply = [&](int64_t side, int gpu) {
        const Shape shape = {side, side};
        return run(matmul, on_gpu(first, float16, shape, gpu), on_gpu(second, float16, shape, gpu),
                   on_gpu(third, float16, shape, gpu));
    };
    // Tiles of 128 by 64 won for small sizes, and of 128 by 256 for large ones. GPU 1 is untuned.
    CHECK_SUCCESS(multiply(128, 0));
    CHECK(launched(0, {2, 1, 1}, {first, second, third}));
    CHECK_SUCCESS(multiply(4096, 0));
    CHECK(launched(7, {2 * 132, 1, 1}, {first + 4096 + 64}));
    CHECK_SUCCESS(multiply(4096, 1));
    CHECK(launched(17, {32 * 32, 1, 1}, {first, second, third}));
}

void test_a_winner_that_the_driver_refuses_gives_way() {
    const Shape shape = {4096, 4096};
    const auto multiply_without = [&](int begin, int end) {
        KeptOperator matmul(read_kept_record("matmul"));
        matmul.spoil_images(begin, end);
        CHECK_SUCCESS(ninetoothed_operator_preload(&matmul.tables, nullptr));
        return run(matmul, on_gpu(first, float16, shape), on_gpu(second, float16, shape),
                   on_gpu(third, float16, shape));
    };
    // The winner has kernels 7 to 16, of which the first three use descriptors.
    CHECK_SUCCESS(multiply_without(7, 10));
    CHECK(launched(10, {32 * 16, 1, 1}, {first, second, third}));
    CHECK_SUCCESS(multiply_without(0, 17));
    CHECK(launched(17, {32 * 32, 1, 1}, {first, second, third}));
}

void test_a_plain_triton_kernel() {
    const KeptOperator scale_rows(read_kept_record("scale_rows"));
    const Shape whole = {5, 1024}, column = {5};
    CHECK_SUCCESS(run(scale_rows, on_gpu(first, float32, whole), on_gpu(second, float32, column),
                      0.0, on_gpu(third, float32, whole)));
    CHECK(launched(0, {5, 4, 1}, {first, second, 0, third}));
}

void test_a_function_writes_its_result_in_place_or_through_scratch() {
    const KeptOperator function(read_kept_record("scale_in_steps"));
    const Shape shape = {2, 3, 1024}, reversed = {1, 2, 6};
    const NineToothedArray x = on_gpu(first, float32, shape);
    NineToothedArray out = on_gpu(second, float32, shape);
    const StandIn before = stand_in;
    CHECK_SUCCESS(run(function, x, 0.5, out));
    CHECK(launched(0, {24, 1, 1}, {0xbf800000}) && stand_in.parameters[2] == second);
    CHECK_EQUAL(stand_in.launches, before.launches + 4);
    out.strides = reversed.data();
    CHECK_SUCCESS(run(function, x, 0.5, out));
    CHECK_EQUAL(stand_in.launches, before.launches + 4 + 5);
    CHECK(stand_in.allocations == before.allocations + 2 && stand_in.live_allocations == 0);
}

void test_each_entry_point_refuses_a_library_for_a_newer_runtime() {
    for (const bool in_record : {false, true}) {
        Fill fill;
        fill.record[fill.record.find(':') + 1] += 2 * in_record;
        fill.abi_version += !in_record;
        std::vector<int32_t> out = {-1};
        const char *advice = "; upgrade libninetoothed";
        CHECK_FAILS(fill.run_on_cpu(out, 5), NINETOOTHED_INTERNAL_ERROR, advice);
        CHECK_FAILS(fill.launch_on_gpu(), NINETOOTHED_INTERNAL_ERROR, advice);
        CHECK_FAILS(ninetoothed_operator_preload(fill.tables(), nullptr),
                    NINETOOTHED_INTERNAL_ERROR, advice);
        CHECK_EQUAL(out[0], -1);
    }
}

} // namespace

int main() {
    stand_in.parameter_count = 4;
    RUN(test_guards_and_a_scalar);
    RUN(test_broadcasting);
    RUN(test_planned_variants);
    RUN(test_an_input_that_overlaps_the_output_is_copied);
    RUN(test_tuning_descriptors_and_a_persistent_grid);
    RUN(test_a_winner_that_the_driver_refuses_gives_way);
    RUN(test_a_plain_triton_kernel);
    RUN(test_a_function_writes_its_result_in_place_or_through_scratch);
    RUN(test_each_entry_point_refuses_a_library_for_a_newer_runtime);
    return check_status();
}

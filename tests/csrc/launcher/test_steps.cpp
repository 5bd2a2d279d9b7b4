// Operator functions and scratch memory on the GPU. The kept record `chain` is that of
// tests/support/steps.py: five launches of `out = a * alpha + b`, through four scratch arrays.
#include "../promises/calls.hpp"
#include "allocations.hpp"

#include <array>
#include <cstdlib>
#include <random>

namespace {

constexpr uint64_t x_address = 1ull << 40, out_address = 2ull << 40, lent = 3ull << 40;
constexpr int64_t length = 1024, array_bytes = 4 * length;
constexpr int step_count = 5;

// Of the aligned variant: alpha's bits, and the addresses of a, b and out.
std::vector<std::array<uint64_t, 4>> launches;

void note_launch(const char *, int64_t, int64_t **parameters) {
    auto &noted = launches.emplace_back();
    std::transform(parameters, parameters + 4, noted.begin(), [](int64_t *each) { return *each; });
}

struct Chain {
    explicit Chain(std::string record = read_kept_record("chain")) : op(std::move(record)) {}

    NineToothedResult run(void *stream = nullptr) {
        launches.clear();
        return ninetoothed_operator_run(&op.tables, stream, arguments, nullptr);
    }

    NineToothedResult run_in(uint64_t workspace, size_t bytes, void *stream = nullptr) {
        launches.clear();
        return ninetoothed_operator_run_in(&op.tables, stream, reinterpret_cast<void *>(workspace),
                                           bytes, arguments, nullptr);
    }

    size_t workspace_size() {
        size_t bytes = 0;
        CHECK_SUCCESS(ninetoothed_operator_workspace_size(&op.tables, &bytes, arguments, nullptr));
        return bytes;
    }

    KeptOperator op;
    std::vector<int64_t> shape = {length};
    NineToothedArray x = on_gpu(x_address, NINETOOTHED_FLOAT32, shape);
    NineToothedArray out = on_gpu(out_address, NINETOOTHED_FLOAT32, shape);
    double alpha = 0.5;
    const void *arguments[3] = {&x, &alpha, &out};
};

void check_launches(uint64_t alpha, uint64_t x, uint64_t scratch, uint64_t out) {
    const uint64_t other = scratch + array_bytes, sign = 1u << 31;
    const uint64_t one = 0x3f800000, two = 0x40000000;
    const decltype(launches) expected = {{alpha, x, x, scratch},
                                         {alpha | sign, scratch, x, other},
                                         {two, other, x, scratch},
                                         {one, scratch, x, other},
                                         {one | sign, other, x, out}};
    CHECK(launches == expected);
}

void test_steps_take_turns_in_a_workspace_and_nothing_is_allocated() {
    Chain chain;
    const size_t bytes = chain.workspace_size();
    CHECK_EQUAL(bytes, 2 * array_bytes + 255);
    CHECK_EQUAL(stand_in.launches, 0);
    CHECK_SUCCESS(chain.run_in(lent, bytes));
    check_launches(0x3f000000, x_address, lent, out_address);

    // A remembered call has the new addresses, and then the new scalar.
    std::swap(chain.x, chain.out);
    CHECK_SUCCESS(chain.run_in(lent + 1, bytes));
    check_launches(0x3f000000, out_address, lent + 256, x_address);
    chain.alpha = 4;
    CHECK_SUCCESS(chain.run_in(lent, bytes));
    check_launches(0x40800000, out_address, lent, x_address);

    CHECK_FAILS(chain.run_in(lent, bytes - 1), NINETOOTHED_INSUFFICIENT_WORKSPACE, "needs 8447");
    CHECK(launches.empty() && stand_in.allocations == 0);
}

void test_scratch_is_one_allocation_from_a_pool_that_keeps_its_memory() {
    Chain chain;
    for (int call = 1; call <= 3; ++call) {
        CHECK_SUCCESS(chain.run());
        check_launches(0x3f000000, x_address, launches.at(0)[3], out_address);
        CHECK(stand_in.allocations == call && stand_in.live_allocations == 0);
    }
    CHECK(stand_in.live_pools == 1 && stand_in.release_threshold == UINT64_MAX);
}

// The address of the scratch memory of one call.
uint64_t captured(Chain &chain, uint64_t capture, void *stream = nullptr) {
    stand_in.capture = capture;
    CHECK_SUCCESS(chain.run(stream));
    stand_in.capture = 0;
    return launches.at(0)[3];
}

void test_a_graph_owns_its_scratch_until_it_is_destroyed() {
    stand_in_run = note_launch;
    Chain chain;
    void *context, *stream;
    int device;
    cuDeviceGet(&device, 0);
    cuCtxCreate_v2(&context, 0, device);
    cuStreamCreate(&stream, 0);

    const uint64_t first = captured(chain, 1);
    CHECK_EQUAL(captured(chain, 1), first);
    CHECK(captured(chain, 1, stream) != first);
    CHECK(captured(chain, 2) != first);
    CHECK_EQUAL(stand_in.live_allocations, 3);
    CHECK(captured(chain, 0) != first);
    CHECK_EQUAL(stand_in.live_allocations, 3);

    chain.shape[0] = 1 << 20;
    CHECK(captured(chain, 1) != first && stand_in.allocated_bytes > 8 << 20);
    stand_in_destroy_graph(1);
    captured(chain, 3);
    CHECK_EQUAL(stand_in.live_allocations, 2);
    stand_in_destroy_graph(2);
    stand_in_destroy_graph(3);

    // Whichever call of the driver fails, the next capture gives back all that was left.
    stand_in.failing_status = 999;
    for (uint64_t turn = 1; turn < 20; ++turn) {
        stand_in.capture = 100 + turn;
        stand_in.failing_call = stand_in.calls + turn;
        chain.run();
        stand_in.failing_call = 0;
        captured(chain, 100 + turn);
        CHECK(stand_in.live_allocations == 1 && stand_in.live_side_streams == 0);
        stand_in_destroy_graph(100 + turn);
    }
    cuCtxDestroy_v2(context);
}

// The copy to a strided result takes each address whole, and also rounded down to a vector.
void test_arguments_that_are_worked_out_from_addresses_move_with_them() {
    const KeptOperator function(read_kept_record("scale_in_steps"));
    const std::vector<int64_t> shape = {2, 3, length}, spread = {6 * length, 2 * length, 2};
    static std::array<uint64_t, 4> noted;
    stand_in_run = [](const char *entry, int64_t, int64_t **parameters) {
        if (entry == std::string("12")) {
            noted = {uint64_t(*parameters[25]), uint64_t(*parameters[26]),
                     uint64_t(*parameters[28]), uint64_t(*parameters[29])};
        }
    };
    const NineToothedArray x = on_gpu(x_address, NINETOOTHED_FLOAT32, shape);
    const double alpha = 0.5;
    for (const uint64_t shift : {0, 1 << 20, 4, 4 + (1 << 20)}) {
        NineToothedArray out = on_gpu(out_address + shift, NINETOOTHED_FLOAT32, shape);
        out.strides = spread.data();
        const void *arguments[] = {&x, &alpha, &out};
        const uint64_t workspace = lent + (shift & -256), bytes = 1 << 20;
        noted = {};
        CHECK_SUCCESS(ninetoothed_operator_run_in(&function.tables, nullptr,
                                                  reinterpret_cast<void *>(workspace), bytes,
                                                  arguments, nullptr));
        CHECK(noted[0] == noted[1] && noted[0] - workspace < bytes);
        CHECK(noted[2] == out_address + (shift & -16) && noted[3] == out_address + shift);
    }
    stand_in_run = note_launch;
}

void test_a_refused_call_launches_nothing() {
    Chain chain;
    chain.shape[0] = 13;
    CHECK_FAILS(chain.run(), NINETOOTHED_BAD_TENSOR_SHAPE, "chain: 13 is unlucky");
    CHECK(launches.empty());
    chain.shape[0] = 1 << 24;
    CHECK_FAILS(chain.run(), NINETOOTHED_INSUFFICIENT_WORKSPACE, "bytes of scratch memory");
    CHECK(launches.empty());

    // Only the last step sees the output's stride, and so needs the kernels that do not load.
    Chain spoiled;
    const int64_t stride = 3;
    spoiled.out.strides = &stride;
    spoiled.op.spoil_images(1, spoiled.op.tables.kernel_count);
    CHECK_FAILS(spoiled.run(), NINETOOTHED_INTERNAL_ERROR, "at step 5 of 5");
    CHECK(launches.empty());
}

void test_a_schedule_for_arrays_beyond_any_memory_is_refused() {
    const KeptOperator blend(read_kept_record("blend"));
    const std::vector<int64_t> shape = {int64_t{1} << 56};
    const NineToothedArray array = on_gpu(x_address, NINETOOTHED_FLOAT16, shape);
    const void *arguments[] = {&array, &array, &array};
    size_t bytes;
    CHECK_FAILS(ninetoothed_operator_workspace_size(&blend.tables, &bytes, arguments, nullptr),
                NINETOOTHED_BAD_TENSOR_SHAPE, "more than 65536 launches");
}

void test_a_step_takes_another_variant_if_its_best_does_not_load() {
    Chain chain;
    chain.op.spoil_images(0, 4);
    CHECK_SUCCESS(chain.run());
    CHECK(launches.size() == step_count && stand_in.entry == std::string("4"));
}

void test_a_step_starts_early_only_if_its_code_waits() {
    const auto count = [](int architecture, uint64_t output = out_address) {
        Chain chain;
        chain.op.build_for(architecture);
        chain.out.data = reinterpret_cast<void *>(output);
        const int64_t before = stand_in.early_launches;
        CHECK_SUCCESS(chain.run());
        CHECK(launches.size() == step_count && stand_in.grid[0] == length / 256);
        return stand_in.early_launches - before;
    };
    CHECK_EQUAL(count(90), step_count);
    // The last step follows the copy of its input.
    CHECK_EQUAL(count(90, x_address + 64), step_count);
    CHECK_EQUAL(count(80), 0);
    setenv("NINETOOTHED_OVERLAP_STEPS", "0", 1);
    CHECK_EQUAL(count(90), 0);
    unsetenv("NINETOOTHED_OVERLAP_STEPS");
}

void test_a_warm_call_asks_the_driver_only_to_launch() {
    Chain chain;
    int device;
    void *context, *stream;
    cuDeviceGet(&device, 0);
    cuCtxCreate_v2(&context, 0, device);
    cuStreamCreate(&stream, 0);
    const size_t bytes = chain.workspace_size();
    CHECK_SUCCESS(chain.run_in(lent, bytes, stream));

    const int64_t before = allocations, calls = stand_in.calls;
    CHECK_SUCCESS(chain.run_in(lent, bytes, stream));
    CHECK_EQUAL(stand_in.calls - calls, step_count);
    CHECK_SUCCESS(chain.run(stream));
    CHECK_EQUAL(allocations, before);
    cuCtxDestroy_v2(context);
}

void test_each_allocation_of_a_first_call_may_fail() {
    Chain chain;
    CHECK_SUCCESS(chain.run());
    for (int turn = 1;; ++turn) {
        chain.shape[0] += 256;
        failing_allocation = allocations + turn;
        const NineToothedResult result = chain.run();
        if (failing_allocation > allocations) {
            failing_allocation = 0;
            CHECK(result == NINETOOTHED_SUCCESS && turn > 3);
            return;
        }
        CHECK_FAILS(result, NINETOOTHED_INSUFFICIENT_WORKSPACE, "out of memory");
        CHECK(launches.empty());
        CHECK_SUCCESS(chain.run());
        CHECK_EQUAL(launches.size(), step_count);
    }
}

// A sanitizer is the judge of the calls that get through.
void test_mutated_paths_give_a_result() {
    const std::string record = read_kept_record("chain");
    const size_t paths = record.find("\"paths\":");
    std::mt19937 random(0);
    int refused = 0, rounds = 600;
    stand_in_run = nullptr;
    for (int round = 0; round < rounds; ++round) {
        std::string text = record;
        const size_t start = paths + random() % (text.size() - paths - 40);
        text.at(text.find_first_of("0123456789", start)) = static_cast<char>('0' + random() % 10);
        const NineToothedResult result = Chain(text).run();
        CHECK(strcmp(ninetoothed_result_name(result), "an unknown result") != 0);
        refused += result != NINETOOTHED_SUCCESS;
    }
    CHECK(refused > 0 && refused < rounds && stand_in.live_allocations == 0);
}

void test_a_kernel_gets_scratch_for_each_program() {
    constexpr int64_t programs = 10, each = 384;
    Fill fill;
    fill.dense = {{nullptr, each, nullptr, NINETOOTHED_IMAGE_SCRATCH, 90, 0, 0},
                  cubin(90, "dense")};
    const std::vector<int64_t> shape = {programs * block};
    const NineToothedArray out = on_gpu(out_address, NINETOOTHED_INT32, shape);
    const int64_t value = 7;
    const void *arguments[] = {&out, &value};
    // The pointer to scratch follows the kernel's own parameters.
    stand_in.parameter_count = 6;
    const int64_t &scratch = stand_in.parameters[4], &for_a_profiler = stand_in.parameters[5];

    const int64_t before = stand_in.allocations;
    for (int call = 1; call <= 2; ++call) {
        CHECK_SUCCESS(ninetoothed_operator_run(fill.tables(), nullptr, arguments, nullptr));
        CHECK(stand_in.allocations == before + call && stand_in.live_allocations == 0);
        CHECK(scratch != 0 && for_a_profiler == 0 && stand_in.allocated_bytes == programs * each);
    }
    size_t bytes;
    CHECK_SUCCESS(ninetoothed_operator_workspace_size(fill.tables(), &bytes, arguments, nullptr));
    CHECK_EQUAL(bytes, programs * each + 255);
    CHECK_SUCCESS(ninetoothed_operator_run_in(
        fill.tables(), nullptr, reinterpret_cast<void *>(lent), bytes, arguments, nullptr));
    CHECK(scratch == lent && stand_in.allocations == before + 2);
}

} // namespace

int main() {
    launches.reserve(step_count);
    stand_in_run = note_launch;
    RUN(test_steps_take_turns_in_a_workspace_and_nothing_is_allocated);
    RUN(test_scratch_is_one_allocation_from_a_pool_that_keeps_its_memory);
    RUN(test_arguments_that_are_worked_out_from_addresses_move_with_them);
    RUN(test_a_refused_call_launches_nothing);
    RUN(test_a_schedule_for_arrays_beyond_any_memory_is_refused);
    RUN(test_a_step_takes_another_variant_if_its_best_does_not_load);
    RUN(test_a_step_starts_early_only_if_its_code_waits);
    RUN(test_a_warm_call_asks_the_driver_only_to_launch);
    RUN(test_each_allocation_of_a_first_call_may_fail);
    RUN(test_mutated_paths_give_a_result);
    RUN(test_a_kernel_gets_scratch_for_each_program);
    RUN(test_a_graph_owns_its_scratch_until_it_is_destroyed);
    return check_status();
}

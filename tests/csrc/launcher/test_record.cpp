// Reading launch records, whole and damaged, and what a call costs once one has been read.
#include "allocations.hpp"
#include "cuda_stand_in.h"
#include "fill.hpp"

#include <cstdlib>
#include <random>
#include <thread>

namespace {

void test_a_lone_gpu_loads_in_the_context_of_the_stream() {
    void *context, *stream;
    CHECK_SUCCESS(Fill().run_on_gpu());
    std::thread([&] {
        int device;
        cuDeviceGet(&device, 0);
        cuCtxCreate_v2(&context, 0, device);
        cuStreamCreate(&stream, 0);
    }).join();
    Fill fill;
    CHECK_SUCCESS(fill.run_on_gpu(0, stream));
    CHECK(stand_in.context == context);
    CHECK_FAILS(fill.run_on_gpu(0, &fill), NINETOOTHED_BAD_PARAM, "launch a kernel");
    CHECK_FAILS(fill.run_on_gpu(1, stream), NINETOOTHED_DEVICE_NOT_FOUND, "sees 1 GPU");
}

void test_escapes_are_decoded() {
    CHECK_FAILS(Fill().run_on_gpu(0, nullptr, 13), NINETOOTHED_BAD_TENSOR_SHAPE,
                "fill: 13 is \"unlucky\" \xe2\x98\xb9; the shapes are out: (13,)");
}

void test_what_is_newer_is_refused() {
    Fill format, interface;
    format.record = "{\"ninetoothed_launch_record\":3, \"anything\": 1.5}";
    interface.abi_version += 1;
    CHECK_FAILS(format.run_on_gpu(), NINETOOTHED_INTERNAL_ERROR, "has format 3");
    CHECK_FAILS(interface.launch_on_gpu(), NINETOOTHED_INTERNAL_ERROR, "needs version 2");
}

void test_every_truncated_record_is_refused() {
    for (size_t length = 0; length < fill_record().size(); ++length) {
        Fill fill;
        fill.record.resize(length);
        CHECK_FAILS(fill.run_on_gpu(), NINETOOTHED_INTERNAL_ERROR, "record is damaged");
    }
}

// A sanitizer is the judge of the calls that get through.
void test_a_mutated_record_gives_a_result() {
    const std::string symbols = "0123456789012345678901234567890123456789-[]{},:\"\\un";
    std::mt19937 random(0);
    int refused = 0, rounds = 5000;
    for (int round = 0; round < rounds; ++round) {
        Fill fill;
        size_t place = random() % fill.record.size();
        place = round % 2 ? place
                          : std::min(fill.record.find_first_of("0123456789", place), place + 40);
        fill.record.replace(std::min(place, fill.record.size()), random() % 2, 1,
                            symbols[random() % symbols.size()]);
        fill.levels = {};
        const NineToothedResult result = fill.run_on_gpu();
        CHECK(strcmp(ninetoothed_result_name(result), "an unknown result") != 0);
        refused += result == NINETOOTHED_INTERNAL_ERROR;
    }
    CHECK(refused > rounds / 2 && refused < rounds);
}

void test_each_allocation_of_a_first_call_may_fail() {
    CHECK_SUCCESS(Fill().run_on_gpu());
    for (int turn = 1;; ++turn) {
        Fill fill;
        failing_allocation = allocations + turn;
        const NineToothedResult result = fill.run_on_gpu();
        if (failing_allocation > allocations) {
            failing_allocation = 0;
            CHECK(result == NINETOOTHED_SUCCESS && turn > 10);
            return;
        }
        CHECK_FAILS(result, NINETOOTHED_INSUFFICIENT_WORKSPACE, "out of memory");
        CHECK_SUCCESS(fill.run_on_gpu());
    }
}

void test_a_warm_call_allocates_nothing_and_asks_the_driver_little() {
    Fill fill;
    std::vector<int32_t> out(8);
    int device;
    void *context, *stream;
    cuDeviceGet(&device, 0);
    cuCtxCreate_v2(&context, 0, device);
    cuStreamCreate(&stream, 0);
    CHECK_SUCCESS(fill.run_on_gpu());
    CHECK_SUCCESS(fill.run_on_cpu(out, 1));

    const int64_t before = allocations, calls = stand_in.calls;
    CHECK_SUCCESS(fill.run_on_cpu(out, 2));
    CHECK_SUCCESS(fill.run_on_gpu());
    CHECK_SUCCESS(fill.launch_on_gpu(stream));
    CHECK_EQUAL(allocations, before);
    // Two launches, and one question about the context of the default stream.
    CHECK_EQUAL(stand_in.calls - calls, 3);
}

} // namespace

int main() {
    RUN(test_a_lone_gpu_loads_in_the_context_of_the_stream);
    RUN(test_escapes_are_decoded);
    RUN(test_what_is_newer_is_refused);
    RUN(test_every_truncated_record_is_refused);
    RUN(test_a_mutated_record_gives_a_result);
    RUN(test_each_allocation_of_a_first_call_may_fail);
    RUN(test_a_warm_call_allocates_nothing_and_asks_the_driver_little);
    return check_status();
}

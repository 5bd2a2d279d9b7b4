// Launching through the stand-in driver, which the first test gives the GPUs of `Gpu`.
#include "cuda_stand_in.h"
#include "fill.hpp"

#include <cstdlib>
#include <thread>
#include <utility>

namespace {

enum Gpu { sm_90, sm_80, sm_75, sm_86, sm_100, gpu_count };

bool launched(const char *image) {
    return strcmp(stand_in.image, image) == 0;
}

void *current_context() {
    void *context;
    cuCtxGetCurrent(&context);
    return context;
}

// A context that is current while it lives, and a stream in it.
struct Context {
    void *handle, *stream;

    explicit Context(int gpu) {
        int device;
        cuDeviceGet(&device, gpu);
        cuCtxCreate_v2(&handle, 0, device);
        cuStreamCreate(&stream, 0);
    }
    ~Context() { cuCtxDestroy_v2(handle); }
};

// Fails each call of the driver in turn, until `call` no longer gets that far.
template <typename Call>
int fail_in_turn(Call call) {
    stand_in.failing_status = 999;
    for (int turn = 1;; ++turn) {
        Fill fill;
        fill.dense = {cubin(90, "dense", 100 * 1024)};
        const StandIn before = stand_in;
        stand_in.failing_call = stand_in.calls + turn;
        const NineToothedResult result = call(fill);
        if (std::exchange(stand_in.failing_call, 0) > stand_in.calls) {
            CHECK_SUCCESS(result);
            return turn - 1;
        }
        CHECK_FAILS(result, NINETOOTHED_INTERNAL_ERROR, "the CUDA driver could not");
        CHECK_EQUAL(stand_in.launches, before.launches);
        CHECK(current_context() == nullptr);
        CHECK(stand_in.primary_references <= std::max<int64_t>(before.primary_references, 1));
        // Opening the driver is tried again from the start, but only until it has once succeeded.
        if (before.launches > 0) {
            CHECK_SUCCESS(call(fill));
            CHECK_EQUAL(stand_in.loaded_libraries, before.loaded_libraries + 1);
        }
    }
}

void test_each_driver_call_may_fail() {
    setenv("STAND_IN_GPUS", "", 1);
    CHECK_FAILS(Fill().run_on_gpu(), NINETOOTHED_DEVICE_NOT_FOUND, "could not start");
    setenv("STAND_IN_GPUS", "90 80 75 86 100", 1);

    const auto run = [](Fill &fill) { return fill.run_on_gpu(); };
    CHECK(fail_in_turn(run) >= 2 + 5 * gpu_count);
    CHECK(fail_in_turn(run) >= 8);
    const Context context(sm_90);
    std::thread([&] {
        CHECK(fail_in_turn([&](Fill &fill) { return fill.launch_on_gpu(context.stream); }) >= 8);
    }).join();
}

void test_a_launch_has_the_arguments_and_two_null_pointers() {
    Fill fill;
    stand_in.parameter_count = 6;
    CHECK_SUCCESS(fill.run_on_gpu(sm_90, nullptr, 5000, -3));
    const int64_t expected[] = {0x1000, 7, 5000, -3, 0, 0};
    CHECK(std::equal(expected, expected + 6, stand_in.parameters));
    CHECK(launched("general") && strcmp(stand_in.entry, "entry") == 0);
    CHECK(stand_in.grid[0] == 5 && stand_in.grid[1] == 1 && stand_in.threads == 128);

    CHECK_SUCCESS(fill.run_on_gpu(sm_90, nullptr, 65537LL * 32768));
    CHECK(launched("dense") && stand_in.parameters[2] == 65537LL * 32768);
}

void test_an_empty_call_never_reaches_the_driver() {
    const int64_t calls = stand_in.calls, size = 0;
    CHECK_SUCCESS(Fill().run({nullptr, NINETOOTHED_CUDA, NINETOOTHED_INT32, 1, &size, {}, 0}, 7));
    CHECK_EQUAL(stand_in.calls, calls);
}

void test_a_split_element_is_refused_before_it_can_fault() {
    const int64_t size = 4;
    void *data = reinterpret_cast<void *>(0x1002);
    CHECK_FAILS(Fill().run({data, NINETOOTHED_CUDA, NINETOOTHED_INT32, 1, &size, {}, 0}, 7),
                NINETOOTHED_BAD_PARAM, "multiple of 4 bytes");
}

void test_each_gpu_gets_the_best_image() {
    Fill fill;
    fill.dense = {};
    fill.general = {ptx(80), cubin(80, "80"), cubin(90, "90"), ptx(90, "ptx 90")};
    for (const auto &[gpu, image] :
         {std::pair{sm_90, "90"}, {sm_80, "80"}, {sm_86, "80"}, {sm_100, "ptx"}, {sm_90, "90"}}) {
        CHECK_SUCCESS(fill.run_on_gpu(gpu));
        CHECK(launched(image) && stand_in.gpu == gpu);
        CHECK_EQUAL(stand_in.threads, gpu == sm_100 ? 256 : 128);
    }
    CHECK_FAILS(fill.run_on_gpu(sm_75), NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                "is sm_75. It has code for sm_80 PTX, sm_80, sm_90");
    CHECK_FAILS(fill.run_on_gpu(gpu_count), NINETOOTHED_DEVICE_NOT_FOUND, "no cuda:5");
}

void test_built_for_80_runs_on_90_through_ptx() {
    Fill fill;
    fill.dense = {cubin(80), ptx(80)};
    CHECK_SUCCESS(fill.run_on_gpu(sm_90));
    CHECK(launched("ptx"));
}

void test_a_refused_image_gives_way_or_is_reported() {
    const int64_t loaded = stand_in.loaded_libraries;
    Fill fill;
    fill.dense = {cubin(90, "bad"), ptx(80)};
    fill.general = {cubin(90, "bad")};
    CHECK_SUCCESS(fill.run_on_gpu());
    CHECK(launched("ptx"));
    CHECK_FAILS(fill.run_on_gpu(sm_90, nullptr, 8, 2), NINETOOTHED_INTERNAL_ERROR,
                "could not load a kernel: CUDA_ERROR_INVALID_IMAGE (200)");
    CHECK_EQUAL(stand_in.loaded_libraries, loaded + 1);
}

void test_a_refused_variant_gives_way_and_is_not_loaded_again() {
    Fill fill, hopeless;
    fill.dense = {cubin(90, "bad"), ptx(80, "bad")};
    const Context context(sm_90);
    CHECK_SUCCESS(ninetoothed_operator_preload(fill.tables(), context.stream));
    stand_in.refused_entry = "";
    for (const int64_t size : {5000, 5000, 6000}) {
        CHECK_SUCCESS(fill.run_on_gpu(sm_90, nullptr, size));
        CHECK(launched("general"));
    }
    const char *advice = "CUDA_ERROR_INVALID_IMAGE (200). Upgrade the driver (CUDA 12.4)";
    CHECK_FAILS(hopeless.run_on_gpu(), NINETOOTHED_INTERNAL_ERROR, advice);
    stand_in.refused_entry = nullptr;
    CHECK_FAILS(hopeless.run_on_gpu(), NINETOOTHED_INTERNAL_ERROR, advice);
    CHECK_FAILS(ninetoothed_operator_preload(hopeless.tables(), context.stream),
                NINETOOTHED_INTERNAL_ERROR, advice);
}

void test_a_load_that_may_work_later_is_tried_again() {
    Fill fill;
    fill.dense = {cubin(90, "dense"), ptx(80, "bad")};
    const Context context(sm_90);
    // The GPU is out of memory at each call of the driver in turn.
    stand_in.failing_status = 2;
    for (int turn = 1; turn < 30; ++turn) {
        stand_in.failing_call = stand_in.calls + turn;
        const NineToothedResult result = fill.run_on_gpu();
        CHECK(result == NINETOOTHED_SUCCESS ? launched("dense")
                                            : result == NINETOOTHED_INSUFFICIENT_WORKSPACE);
    }
    stand_in.failing_call = 0;
    CHECK_SUCCESS(fill.run_on_gpu());
}

void test_large_shared_memory_is_asked_for_where_it_fits() {
    Fill fill;
    fill.dense = {cubin(80, "dense", 160 * 1024)};
    fill.general = {cubin(80, "general", 100 * 1024)};
    CHECK_SUCCESS(fill.run_on_gpu(sm_80));
    CHECK_EQUAL(stand_in.shared_memory, 160 * 1024);
    CHECK_FAILS(fill.run_on_gpu(sm_86), NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                "needs 102400 bytes of shared memory, of 101376");
}

void test_the_context_is_the_streams_and_the_thread_keeps_its_own() {
    Fill fill;
    fill.general = {ptx(70)};
    const Context a(sm_90), b(sm_80);
    for (const Context *context : {&a, &b, &a}) {
        CHECK_SUCCESS(fill.launch_on_gpu(context->stream));
        CHECK(stand_in.context == context->handle && stand_in.stream == context->stream);
        CHECK(launched(context == &a ? "dense" : "ptx") && current_context() == b.handle);
    }
    CHECK_FAILS(fill.run_on_gpu(sm_80, a.stream), NINETOOTHED_BAD_PARAM,
                "the arrays are on cuda:1, but the stream is on cuda:0");
    CHECK_FAILS(fill.run_on_gpu(sm_80, &fill), NINETOOTHED_BAD_PARAM, "use the stream");
    CHECK(current_context() == b.handle);
}

void test_a_default_stream_takes_the_current_context_if_it_is_on_the_right_gpu() {
    Fill fill;
    fill.general = {ptx(70)};
    for (const uintptr_t stream : {0, 1, 2}) {
        const Context context(sm_80);
        CHECK_SUCCESS(fill.launch_on_gpu(reinterpret_cast<void *>(stream)));
        CHECK(stand_in.context == context.handle);
        CHECK_SUCCESS(fill.run_on_gpu(sm_90, reinterpret_cast<void *>(stream)));
        CHECK(stand_in.gpu == sm_90 && current_context() == context.handle);
    }
}

void test_first_calls_from_many_threads_load_once() {
    Fill fill;
    fill.tables();
    const StandIn before = stand_in;
    std::vector<std::thread> threads;
    for (int index = 0; index < 16; ++index) {
        threads.emplace_back([&] {
            CHECK_SUCCESS(fill.run_on_gpu());
            CHECK(current_context() == nullptr);
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    CHECK_EQUAL(stand_in.launches, before.launches + 16);
    CHECK_EQUAL(stand_in.loaded_libraries, before.loaded_libraries + 1);
    CHECK_EQUAL(stand_in.primary_references, before.primary_references);
}

void test_preloading_leaves_nothing_for_the_first_call() {
    Fill fill;
    const Context context(sm_90);
    const StandIn before = stand_in;
    CHECK_SUCCESS(ninetoothed_operator_preload(fill.tables(), context.stream));
    CHECK(stand_in.loaded_libraries == before.loaded_libraries + 2);
    CHECK(stand_in.launches == before.launches);
    CHECK_SUCCESS(fill.run_on_gpu());
    CHECK_EQUAL(stand_in.loaded_libraries, before.loaded_libraries + 2);

    const Context old(sm_75);
    CHECK_FAILS(ninetoothed_operator_preload(fill.tables(), nullptr),
                NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED, "sm_75");
}

void test_a_grid_of_three_axes() {
    Fill fill;
    fill.record.replace(fill.record.find("\"grid\":[4]"), 10, "\"grid\":[8,4,10]");
    CHECK_SUCCESS(fill.run_on_gpu());
    CHECK(stand_in.grid[0] == 1 && stand_in.grid[1] == 5 && stand_in.grid[2] == 13);
    CHECK_FAILS(fill.run_on_gpu(sm_90, nullptr, 65536 * block), NINETOOTHED_BAD_TENSOR_SHAPE,
                "at most 65535");
}

// Gives the first kernel these members, and these arguments.
void give_needs(Fill &fill, const std::string &members, const char *arguments = "[5,6,0,7]") {
    fill.record.insert(fill.record.find(R"("device":"cuda")"), members + ",");
    fill.record.replace(fill.record.find("[5,6,0,7]"), 9, arguments);
}

void test_a_persistent_kernel_gets_as_many_programs_as_run_at_once() {
    Fill fill;
    give_needs(fill, R"("persistent":true)");
    CHECK_SUCCESS(fill.run_on_gpu(sm_90, nullptr, 1000 * block));
    CHECK_EQUAL(stand_in.grid[0], 2 * 132);
    CHECK_SUCCESS(fill.run_on_gpu(sm_90, nullptr, 5 * block));
    CHECK_EQUAL(stand_in.grid[0], 5);
}

void test_a_tensor_map_takes_the_place_of_its_address() {
    const char *map = R"("tensor_maps":[{"position":1,"element_size":4,"swizzle":3,"box":[32]}])";
    Fill fill, lacking;
    give_needs(fill, map, "[6,5,0,7]");
    stand_in.parameter_count = 4;
    // The second call repeats the first.
    for (int call = 0; call < 2; ++call) {
        CHECK_SUCCESS(fill.run_on_gpu());
        CHECK_EQUAL(stand_in.parameters[1], 0x1000 + 5000 + 32);
        CHECK_EQUAL(stand_in.parameters[2], 5000);
        CHECK(current_context() == nullptr);
    }
    stand_in.parameter_count = 0;
    give_needs(lacking, map, "[6,5,0]");
    CHECK_FAILS(lacking.run_on_gpu(), NINETOOTHED_INTERNAL_ERROR, "arguments of a tensor map");
}

void test_properties() {
    NineToothedGpuProperties gpu;
    CHECK_SUCCESS(ninetoothed_gpu_properties(sm_86, &gpu));
    CHECK(gpu.architecture == 86 && gpu.multiprocessors == 132 && gpu.shared_memory == 99 * 1024);
    CHECK_FAILS(ninetoothed_gpu_properties(-1, &gpu), NINETOOTHED_DEVICE_NOT_FOUND, "5 GPUs");
}

} // namespace

int main() {
    RUN(test_each_driver_call_may_fail);
    RUN(test_a_launch_has_the_arguments_and_two_null_pointers);
    RUN(test_an_empty_call_never_reaches_the_driver);
    RUN(test_a_split_element_is_refused_before_it_can_fault);
    RUN(test_each_gpu_gets_the_best_image);
    RUN(test_built_for_80_runs_on_90_through_ptx);
    RUN(test_a_refused_image_gives_way_or_is_reported);
    RUN(test_a_refused_variant_gives_way_and_is_not_loaded_again);
    RUN(test_a_load_that_may_work_later_is_tried_again);
    RUN(test_large_shared_memory_is_asked_for_where_it_fits);
    RUN(test_the_context_is_the_streams_and_the_thread_keeps_its_own);
    RUN(test_a_default_stream_takes_the_current_context_if_it_is_on_the_right_gpu);
    RUN(test_first_calls_from_many_threads_load_once);
    RUN(test_preloading_leaves_nothing_for_the_first_call);
    RUN(test_a_grid_of_three_axes);
    RUN(test_a_persistent_kernel_gets_as_many_programs_as_run_at_once);
    RUN(test_a_tensor_map_takes_the_place_of_its_address);
    RUN(test_properties);
    return check_status();
}

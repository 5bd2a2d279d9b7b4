// Sixteen threads make the first calls of the process at once, and share plans. scripts/fuzz runs
// this under ThreadSanitizer.
#include "../binary/support.hpp"
#include "calls.hpp"

#include <ninetoothed/binary.hpp>

#include <pthread.h>

#include <thread>

namespace {

constexpr int thread_count = 16, rounds = 3;

void at_once(const std::function<void(int thread)> &work) {
    pthread_barrier_t start;
    pthread_barrier_init(&start, nullptr, thread_count);
    std::vector<std::thread> threads;
    for (int thread = 0; thread < thread_count; ++thread) {
        threads.emplace_back([&, thread] {
            pthread_barrier_wait(&start);
            for (int round = 0; round < rounds; ++round) {
                work(thread);
            }
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    pthread_barrier_destroy(&start);
}

template <typename T>
bool all_equal(const std::vector<T> &values, int value) {
    return std::count(values.begin(), values.end(), value) == int64_t(values.size());
}

void test_first_calls_on_the_gpu() {
    const GpuCalls calls;
    for (const GpuCalls::Call &call : calls.all) {
        const StandIn before = stand_in;
        at_once([&](int) { CHECK_SUCCESS(call.run(nullptr)); });
        CHECK_EQUAL(stand_in.launches - before.launches, thread_count * rounds * call.launches);
    }
    CHECK(stand_in.live_allocations == 0 && stand_in.primary_references == 1);
    CHECK_EQUAL(stand_in.live_pools, 1);
}

void test_first_calls_on_two_gpus_load_once_for_each() {
    Fill fill;
    fill.dense = {ptx(80)};
    fill.tables();
    const int64_t loaded = stand_in.loaded_libraries;
    at_once([&](int thread) { CHECK_SUCCESS(fill.run_on_gpu(thread % 2)); });
    CHECK_EQUAL(stand_in.loaded_libraries, loaded + 2);
}

void fill_through_scratch(const uint64_t *arguments, const int64_t *grid, int64_t begin,
                          int64_t end, void *scratch) {
    const auto *copied = static_cast<uint64_t *>(memcpy(scratch, arguments, 4 * sizeof(uint64_t)));
    fill_on_cpu(copied, grid, begin, end, nullptr);
}

void test_first_calls_on_the_cpu_each_have_their_own_scratch() {
    Fill fill;
    fill.cpu = {fill_through_scratch, 4 * sizeof(uint64_t), block};
    fill.tables();
    at_once([&](int thread) {
        std::vector<int32_t> out(70 * block, -1);
        CHECK_SUCCESS(fill.run_on_cpu(out, thread));
        CHECK(all_equal(out, thread));
    });
}

struct AddScaled {
    int operator()(int a, int b, int factor) const { return a + factor * b; }
};

void test_plans_are_shared() {
    const Sizes shape = {260, 260}, transposed = {1, 260};
    const NineToothedArray plain = view(nullptr, NINETOOTHED_INT32, shape);
    const NineToothedArray other = view(nullptr, NINETOOTHED_INT16, shape, &transposed);
    const NineToothedArray remote = on_gpu(0, NINETOOTHED_INT8, shape, 1);
    NineToothedBinary *plan, *gpu_plan;
    ninetoothed::BinaryInfo info;
    CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &plain, &plain, &other));
    CHECK_SUCCESS(
        ninetoothed_binary_create(&gpu_plan, NINETOOTHED_OP_LT, &remote, &remote, &remote));
    CHECK_SUCCESS(ninetoothed::BinaryInfo::create(info, plain, plain, other));
    at_once([&](int thread) {
        // Each sum is written one place before the element that it is read from.
        std::vector<int32_t> sums(260 * 260 + 1, 1);
        const std::vector<int16_t> terms(260 * 260, static_cast<int16_t>(thread));
        CHECK_SUCCESS(ninetoothed_binary_calculate(plan, &sums[0], &sums[1], &terms[0], nullptr));
        sums.pop_back();
        CHECK_SUCCESS((ninetoothed::calculate<int32_t, int32_t, int16_t, AddScaled>(
            ninetoothed::BinaryInfo(info), &sums[0], &sums[0], &terms[0], thread)));
        CHECK(all_equal(sums, 1 + thread + thread * thread));
        CHECK_SUCCESS(
            ninetoothed_binary_calculate(gpu_plan, &sums[0], &sums[0], &sums[1], nullptr));
    });
    ninetoothed_binary_destroy(plan);
    ninetoothed_binary_destroy(gpu_plan);
}

void test_each_thread_has_its_own_last_error() {
    at_once([](int thread) {
        const Sizes shape = {-1 - thread};
        const NineToothedArray array = view(nullptr, NINETOOTHED_INT8, shape);
        const auto result = ninetoothed_binary(NINETOOTHED_OP_ADD, &array, &array, &array, nullptr);
        std::this_thread::yield();
        CHECK_FAILS(result, NINETOOTHED_BAD_TENSOR_SHAPE,
                    ("(" + std::to_string(shape[0]) + ",").c_str());
    });
}

} // namespace

int main() {
    RUN(test_first_calls_on_the_gpu);
    RUN(test_first_calls_on_two_gpus_load_once_for_each);
    RUN(test_first_calls_on_the_cpu_each_have_their_own_scratch);
    RUN(test_plans_are_shared);
    RUN(test_each_thread_has_its_own_last_error);
    return check_status();
}

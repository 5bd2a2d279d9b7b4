// Once a process is warm, neither calls nor threads nor operators that come and go use up memory.
#include "../binary/support.hpp"
#include "calls.hpp"

#include <malloc.h>

#include <thread>

namespace {

#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
// It is 0 under a sanitizer, which has its own allocator and its own check for leaks.
int64_t heap_bytes() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}
#else
int64_t heap_bytes() {
    return 0;
}
#endif

// The allocator counts the few freed blocks that it keeps at hand as in use.
constexpr int64_t slack = 16384;

void check_no_growth(int warm_rounds, int rounds, const std::function<void(int round)> &work) {
    int64_t before = 0;
    for (int round = 0; round < warm_rounds + rounds; ++round) {
        before = round == warm_rounds ? heap_bytes() : before;
        work(round);
    }
    printf("    the heap grew by %lld bytes\n", static_cast<long long>(heap_bytes() - before));
    CHECK(heap_bytes() - before < slack);
}

void test_a_million_calls() {
    const GpuCalls calls;
    Fill fill;
    std::vector<int32_t> values(64);
    // Eight calls a round. The GPU's never has the same shape twice.
    check_no_growth(1000, 125000, [&](int round) {
        CHECK_SUCCESS(calls.all[round % calls.all.size()].run(nullptr));
        CHECK_SUCCESS(fill.run_on_gpu(0, nullptr, 100 + round));
        CHECK_SUCCESS(fill.run_on_cpu(values, round));
        CHECK_FAILS(fill.run_on_gpu(0, nullptr, 13), NINETOOTHED_BAD_TENSOR_SHAPE, "unlucky");

        const Sizes shape = {2 + round % 60};
        const NineToothedArray c = view(&values[0], NINETOOTHED_INT32, shape);
        const NineToothedArray a = view(&values[1], NINETOOTHED_INT32, shape);
        NineToothedBinary *plan;
        CHECK_SUCCESS(ninetoothed_binary(NINETOOTHED_OP_ADD, &c, &a, &c, nullptr));
        CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_MUL, &c, &a, &a));
        CHECK_SUCCESS(ninetoothed_binary_calculate(plan, c.data, a.data, a.data, nullptr));
        ninetoothed_binary_destroy(plan);
        CHECK_FAILS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_DIV, &c, &a, &a),
                    NINETOOTHED_BAD_TENSOR_DTYPE, "cannot hold");
    });
    CHECK(stand_in.live_allocations == 0 && stand_in.primary_references == 1);
}

void test_threads_and_operators_that_come_and_go() {
    const GpuCalls calls;
    check_no_growth(20, 1000, [&](int round) {
        std::thread([&] {
            CHECK_SUCCESS(calls.all[round % calls.all.size()].run(nullptr));
            Fill fill;
            fill.cpu.scratch_size = 1000;
            std::vector<int32_t> values(64);
            CHECK_SUCCESS(fill.run_on_cpu(values, round));
            CHECK_SUCCESS(fill.run_on_gpu());
        }).join();
    });
}

} // namespace

int main() {
    const std::vector<char> ballast(slack);
    if (heap_bytes() < slack) {
        puts("the heap cannot be measured in this build");
        return CHECK_SKIPPED;
    }
    RUN(test_a_million_calls);
    RUN(test_threads_and_operators_that_come_and_go);
    return check_status();
}

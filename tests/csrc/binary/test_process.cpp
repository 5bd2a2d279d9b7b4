// The operators inside somebody else's process: its threads, its forks and its float modes.
#include "support.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <thread>

namespace {

NineToothedResult apply(NineToothedBinaryOp op, std::vector<float> &c, const std::vector<float> &a,
                        float b) {
    const Sizes shape = {static_cast<int64_t>(c.size())}, scalar = {};
    const NineToothedArray arrays[] = {view(c.data(), NINETOOTHED_FLOAT32, shape),
                                       view(a.data(), NINETOOTHED_FLOAT32, shape),
                                       view(&b, NINETOOTHED_FLOAT32, scalar)};
    return ninetoothed_binary(op, arrays, arrays + 1, arrays + 2, nullptr);
}

template <typename T>
bool all_equal(const std::vector<T> &values, T value) {
    return std::all_of(values.begin(), values.end(), [&](T each) { return each == value; });
}

void test_a_forked_child_finishes() {
    std::vector<float> values(4 << 20, 1);
    CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, values, values, 1));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(apply(NINETOOTHED_OP_ADD, values, values, 1) != 0 || !all_equal(values, 3.0f));
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQUAL(status, 0);
}

void test_threads_share_a_plan() {
    const Sizes shape = {300, 300}, transposed = {1, 300};
    const NineToothedArray plain = view(nullptr, NINETOOTHED_INT32, shape);
    const NineToothedArray other = view(nullptr, NINETOOTHED_INT16, shape, &transposed);
    NineToothedBinary *plan;
    CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &plain, &plain, &other));
    std::atomic<int> right = 0;
    std::vector<std::thread> threads;
    for (int16_t number = 1; number <= 8; ++number) {
        threads.emplace_back([&, number] {
            std::vector<int32_t> sums(300 * 300, 0);
            const std::vector<int16_t> terms(300 * 300, number);
            for (int round = 0; round < 10; ++round) {
                ninetoothed_binary_calculate(plan, sums.data(), sums.data(), terms.data(), nullptr);
            }
            right += all_equal(sums, 10 * number);
        });
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    CHECK_EQUAL(right, 8);
    ninetoothed_binary_destroy(plan);
}

void test_the_callers_float_mode_is_ignored_and_kept() {
    const std::vector<float> ones(200000, 1), least_normals(200000, 0x1p-126f);
    std::vector<float> sums(ones.size()), halves(ones.size());
    std::fenv_t usual;
    std::fegetenv(&usual);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned flush_subnormals = 0x8040;
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | flush_subnormals);
#endif
    CHECK_SUCCESS(apply(NINETOOTHED_OP_ADD, sums, ones, 0x1p-30f));
    CHECK_SUCCESS(apply(NINETOOTHED_OP_MUL, halves, least_normals, 0.5f));
    volatile float one = 1;
    CHECK(one + 0x1p-30f > 1);
    std::fesetenv(&usual);
    CHECK(all_equal(sums, 1.0f));
    CHECK(all_equal(halves, 0x1p-127f));
}

} // namespace

int main() {
    RUN(test_a_forked_child_finishes);
    RUN(test_threads_share_a_plan);
    RUN(test_the_callers_float_mode_is_ignored_and_kept);
    return check_status();
}

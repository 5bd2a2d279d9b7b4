// Running CPU kernels: threads, scratch and levels.
#include "fill.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace {

constexpr uint64_t scratch_size = 1000;

std::mutex noting;
// The end of each range that has run, by its beginning, and the scratch that they had.
std::map<int64_t, int64_t> ranges;
std::set<char *> scratches;

void note(const uint64_t *arguments, const int64_t *grid, int64_t begin, int64_t end,
          void *scratch) {
    memset(scratch, 0, scratch_size);
    fill_on_cpu(arguments, grid, begin, end, scratch);
    const std::lock_guard<std::mutex> lock(noting);
    ranges[begin] = end;
    scratches.insert(static_cast<char *>(scratch));
}

void test_threads_take_contiguous_ranges_and_keep_their_scratch() {
    Fill fill;
    fill.cpu = {note, scratch_size, block};
    std::vector<int32_t> out(1000 * block + 1);
    for (const int value : {5, 6}) {
        CHECK_SUCCESS(fill.run_on_cpu(out, value));
        CHECK_EQUAL(std::count(out.begin(), out.end(), value), out.size());
    }
    int64_t next = 0;
    for (const auto &[begin, end] : ranges) {
        CHECK_EQUAL(begin, next);
        next = end;
    }
    CHECK_EQUAL(next, 1001);
    CHECK_EQUAL(ranges.size(), EXPECTED_THREADS);
    CHECK_EQUAL(scratches.size(), EXPECTED_THREADS);
    char *taken = nullptr;
    for (char *scratch : scratches) {
        CHECK(scratch >= taken);
        CHECK_EQUAL(reinterpret_cast<uintptr_t>(scratch) % NINETOOTHED_CPU_SCRATCH_ALIGNMENT, 0);
        taken = scratch + scratch_size;
    }

    ranges.clear();
    out.resize(8 * block);
    CHECK_SUCCESS(fill.run_on_cpu(out, 7));
    CHECK_EQUAL(ranges.size(), 1);
}

std::atomic<int64_t> finished;
std::vector<std::atomic<int>> runs(1001);

// The piece that has program 0 does not end until all the others have.
void dawdle(const uint64_t *arguments, const int64_t *grid, int64_t begin, int64_t end,
            void *scratch) {
    while (begin == 0 && finished + end < grid[0]) {
        usleep(100);
    }
    note(arguments, grid, begin, end, scratch);
    std::for_each(runs.begin() + begin, runs.begin() + end, [](auto &count) { ++count; });
    finished += end - begin;
}

void test_threads_help_a_slow_one_if_no_program_waits() {
    Fill fill;
    fill.cpu = {dawdle, scratch_size, block | NINETOOTHED_CPU_NEVER_WAITS};
    std::vector<int32_t> out(1000 * block + 1);
    ranges.clear();
    CHECK_SUCCESS(fill.run_on_cpu(out, 5));
    CHECK_EQUAL(std::count(runs.begin(), runs.end(), 1), 1001);
    CHECK_EQUAL(ranges[0], EXPECTED_THREADS > 1 ? 334 / 2 : 1001);
}

void test_a_small_call_is_shared_if_its_first_program_is_slow() {
    Fill fill;
    const auto slowly = [](const uint64_t *arguments, const int64_t *grid, int64_t begin,
                           int64_t end, void *scratch) {
        usleep(100);
        note(arguments, grid, begin, end, scratch);
    };
    const uint64_t flags = NINETOOTHED_CPU_NEVER_WAITS | NINETOOTHED_CPU_COST_IS_A_GUESS;
    fill.cpu = {slowly, scratch_size, 1 | flags};
    std::vector<int32_t> out(4 * block);
    scratches.clear();
    CHECK_SUCCESS(fill.run_on_cpu(out, 5));
    CHECK_EQUAL(std::count(out.begin(), out.end(), 5), out.size());
    CHECK_EQUAL(scratches.size(), EXPECTED_THREADS);
}

void test_without_scratch_nothing_is_written() {
    std::vector<int32_t> out(1000 * block, -1);
    for (const uint64_t size : {uint64_t{1} << 60, uint64_t{1} << 63, UINT64_MAX}) {
        Fill fill;
        fill.cpu.scratch_size = size;
        CHECK_FAILS(fill.run_on_cpu(out, 5), NINETOOTHED_INSUFFICIENT_WORKSPACE, "of scratch");
    }
    CHECK_EQUAL(std::count(out.begin(), out.end(), -1), out.size());

    Fill fill;
    fill.cpu = {note, scratch_size, block};
    CHECK_SUCCESS(fill.run_on_cpu(out, 5));
}

void test_no_axis_has_more_programs_than_an_id_can_count() {
    for (const char *grid : {"[4]", "[8,4]", "[8,8,4]"}) {
        Fill fill;
        fill.record.replace(fill.record.rfind("[4]"), 3, grid);
        int32_t out = -1;
        const int64_t size = block << 31, stride = 1;
        CHECK_FAILS(fill.run({&out, NINETOOTHED_CPU, NINETOOTHED_INT32, 1, &size, &stride, 0}, 5),
                    NINETOOTHED_BAD_TENSOR_SHAPE, "cannot have 2147483648 programs");
        CHECK_EQUAL(out, -1);
    }
}

template <int level>
void write_level(const uint64_t *arguments, const int64_t *, int64_t, int64_t, void *) {
    *reinterpret_cast<int32_t *>(arguments[0]) = level;
}

void test_the_best_level_that_was_built_and_can_run_is_chosen() {
    const std::string name = ninetoothed_cpu_level();
    const int allowed = name == "avx512" ? 2 : name == "avx2";
    const NineToothedCpuKernel kernels[] = {{write_level<0>, 0, 1},
                                            {write_level<1>, 0, 1},
                                            {write_level<2>, 0, 1},
                                            {write_level<3>, 0, 1},
                                            {write_level<4>, 0, 1}};
    const auto chosen = [](std::vector<const NineToothedCpuKernel *> levels) {
        Fill fill;
        fill.levels = levels;
        std::vector<int32_t> out = {-1};
        fill.run_on_cpu(out, 0);
        return out[0];
    };
    CHECK_EQUAL(chosen({kernels, kernels + 1, kernels + 2}), allowed);
    CHECK_EQUAL(chosen({kernels, nullptr, kernels + 2}), allowed == 2 ? 2 : 0);
#ifdef __x86_64__
    const char *variable = std::getenv("NINETOOTHED_CPU_LEVEL");
    const std::string cap = variable ? variable : "";
    const bool vnni = allowed == 2 && cap != "avx512" && __builtin_cpu_supports("avx512vnni");
    unsigned eax, ebx, ecx, edx;
    const bool has_amx = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx >> 22 & 1);
    const bool bf16 = vnni && cap != "avx512_vnni" && __builtin_cpu_supports("avx512bf16") &&
                      (!has_amx || cap == "avx512_bf16");
    CHECK_EQUAL(chosen({kernels, kernels + 1, kernels + 2, kernels + 3}), vnni ? 3 : allowed);
    CHECK_EQUAL(chosen({kernels, kernels + 1, kernels + 2, nullptr, kernels + 4}),
                bf16 ? 4 : allowed);
#endif
    CHECK_EQUAL(chosen({kernels}), 0);
    CHECK_EQUAL(chosen({}), -1);
    CHECK(strstr(ninetoothed_last_error(), "fill has no CPU code"));
}

} // namespace

int main() {
    RUN(test_threads_take_contiguous_ranges_and_keep_their_scratch);
    RUN(test_threads_help_a_slow_one_if_no_program_waits);
    RUN(test_a_small_call_is_shared_if_its_first_program_is_slow);
    RUN(test_without_scratch_nothing_is_written);
    RUN(test_no_axis_has_more_programs_than_an_id_can_count);
    RUN(test_the_best_level_that_was_built_and_can_run_is_chosen);
    return check_status();
}

// What it costs to share a launch among the CPU's threads. From the repository's root:
//
//   c++ -O2 -fopenmp -Icsrc benchmarks/threads.cpp csrc/cpu/{threads,openmp_host}.cpp && ./a.out
#include "cpu/threads.hpp"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iterator>

using namespace ninetoothed::cpu;

namespace {

// About as many as a transformer's layer has.
constexpr int steps = 10;

void launch_steps(void *) {
    const auto nothing = [](int64_t, int64_t, int) {};
    for (int step = 0; step < steps; ++step) {
        parallel_for(64, available_threads(), nothing, Sharing::balanced);
    }
}

template <typename Call>
double median_microseconds(const Call &call) {
    double times[501];
    for (double &time : times) {
        const auto start = std::chrono::steady_clock::now();
        call();
        const auto taken = std::chrono::steady_clock::now() - start;
        time = std::chrono::duration<double, std::micro>(taken).count() / steps;
    }
    std::sort(std::begin(times), std::end(times));
    return times[250];
}

} // namespace

int main() {
    const double apart = median_microseconds([] { launch_steps(nullptr); });
    const double together = median_microseconds([] { keep_threads_ready(launch_steps, nullptr); });
    std::printf("%d threads, for each launch: %.2f us alone, %.2f us as one of a call's %d steps\n",
                available_threads(), apart, together, steps);
}

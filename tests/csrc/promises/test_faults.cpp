// Each call of the driver fails in turn. Each turn has a process of its own, so that the driver is
// opened and the kernels are loaded again.
#include "calls.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

namespace {

enum Ending { recovered, broken, not_reached };

// A stream whose context is not this thread's.
void *foreign_stream() {
    void *stream;
    std::thread([&] {
        int device;
        void *context;
        cuDeviceGet(&device, 0);
        cuCtxCreate_v2(&context, 0, device);
        cuStreamCreate(&stream, 0);
    }).join();
    return stream;
}

void check_that_nothing_is_held() {
    void *context;
    cuCtxGetCurrent(&context);
    CHECK(context == nullptr);
    CHECK_EQUAL(stand_in.live_allocations, 0);
    CHECK(stand_in.primary_references <= 1 && stand_in.live_pools <= 1);
}

Ending fail_at(int turn, const GpuCalls::Call &call, void *stream) {
    stand_in.failing_status = 999;
    stand_in.failing_call = stand_in.calls + turn;
    const NineToothedResult result = call.run(stream);
    if (stand_in.calls < stand_in.failing_call) {
        return CHECK_SUCCESS(result) ? not_reached : broken;
    }
    // A cubin that does not load may give way to PTX.
    if (result != NINETOOTHED_SUCCESS) {
        CHECK_FAILS(result, NINETOOTHED_INTERNAL_ERROR, "the CUDA driver could not");
        // A launch cannot be taken back, so nothing but a later launch or copy may fail after one.
        CHECK(stand_in.launches <= call.copying_launches ||
              strstr(ninetoothed_last_error(), "launch a kernel") ||
              strstr(ninetoothed_last_error(), "copy an input"));
    }
    check_that_nothing_is_held();

    const StandIn before = stand_in;
    CHECK_SUCCESS(call.run(stream));
    CHECK_EQUAL(stand_in.launches - before.launches, call.launches);
    check_that_nothing_is_held();
    return check_status() ? broken : recovered;
}

// The child's `loaded_libraries` comes back above the ending.
int in_a_child(int turn, const GpuCalls::Call &call, void *stream) {
    const pid_t child = fork();
    if (child == 0) {
        check_failures = 0;
        const Ending ending = fail_at(turn, call, stream);
        _exit(static_cast<int>(4 * stand_in.loaded_libraries + ending));
    }
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : int{broken};
}

void test_each_driver_call_may_fail() {
    const GpuCalls calls;
    int failures = 0;
    for (void *stream : {static_cast<void *>(nullptr), foreign_stream()}) {
        for (const GpuCalls::Call &call : calls.all) {
            const int undisturbed = in_a_child(INT32_MAX, call, stream);
            int turn = 1, status;
            while ((status = in_a_child(turn, call, stream)) == undisturbed - not_reached) {
                ++turn;
            }
            if (!CHECK(status == undisturbed && status % 4 == not_reached && turn > 10)) {
                fprintf(stderr, "    in %s, at call %d of the driver\n", call.name, turn);
            }
            failures += turn - 1;
        }
    }
    printf("%d calls of the driver were made to fail\n", failures);
}

} // namespace

int main() {
    RUN(test_each_driver_call_may_fail);
    return check_status();
}

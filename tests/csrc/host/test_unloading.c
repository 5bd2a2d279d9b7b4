/* A host with no OpenMP of its own, which loads and unloads a plugin. */
#define _GNU_SOURCE
#include "../launcher/cuda_stand_in.h"
#include "host.h"

#include <malloc.h>
#include <unistd.h>

static void test_the_host_outlives_the_threads_of_a_plugin(void) {
    for (int round = 0; round < 6; ++round) {
        CHECK(call_plugin(round < 3 ? "double_with_binary" : "double_with_operator", LARGE));
        CHECK(dlopen(PLUGIN, RTLD_NOW | RTLD_NOLOAD) == NULL);
        usleep(20000);
    }
}

static int64_t heap_bytes(void) {
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 233
    const struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
#else
    const struct mallinfo heap = mallinfo();
    return (int64_t)heap.uordblks + heap.hblkhd;
#endif
}

static void test_unloaded_operators_leave_nothing_behind(void) {
    int64_t before = 0;
    for (int round = 0; round < 2000; ++round) {
        before = round == 100 ? heap_bytes() : before;
        CHECK(call_plugin("double_with_operator", 16));
    }
    printf("    the heap grew by %lld bytes\n", (long long)(heap_bytes() - before));
    /* The allocator counts the few freed blocks that it keeps at hand as in use. */
    CHECK(heap_bytes() - before < 16384);
}

static void test_gpu_code_serves_the_same_library_again(void) {
    for (int round = 0; round < 20; ++round) {
        CHECK(call_in(GPU_PLUGIN, "fill_on_gpu", 16));
        CHECK(dlopen(GPU_PLUGIN, RTLD_NOW | RTLD_NOLOAD) == NULL);
    }
    CHECK_EQUAL(stand_in.launches, 20);
    CHECK_EQUAL(stand_in.loaded_libraries, 1);
}

static void test_a_library_that_stays_keeps_its_tables(void) {
    void *kept = dlopen(PLUGIN, RTLD_NOW);
    for (int round = 0; round < 20; ++round) {
        CHECK(call_plugin("double_with_operator", 16 + round));
        CHECK(call_in(GPU_PLUGIN, "fill_on_gpu", 16));
    }
    dlclose(kept);
}

int main(void) {
    RUN(test_the_host_outlives_the_threads_of_a_plugin);
    RUN(test_unloaded_operators_leave_nothing_behind);
    RUN(test_gpu_code_serves_the_same_library_again);
    RUN(test_a_library_that_stays_keeps_its_tables);
    return check_status();
}

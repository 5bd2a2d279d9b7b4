/* A host with OpenMP of its own, which forks. */
#define _GNU_SOURCE
#include "host.h"

#include <sys/wait.h>
#include <unistd.h>

static int count_threads(void) {
    int count = 0;
#pragma omp parallel reduction(+ : count)
    ++count;
    return count;
}

static int use_plugin(void) {
    return call_plugin("double_with_binary", LARGE) && call_plugin("double_with_operator", LARGE);
}

static int use_plugin_and_openmp(void) {
    return use_plugin() && count_threads() == 2;
}

/* Whether `work` gives true in a child, and does not hang. */
static int succeeds_in_a_child(int (*work)(void)) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!work());
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

static void test_a_child_is_the_first_to_load_the_runtime(void) {
    CHECK_EQUAL(count_threads(), 2);
    CHECK(succeeds_in_a_child(use_plugin));
}

static void test_the_runtimes_threads_do_not_hang_a_childs_own_openmp(void) {
    for (int round = 0; round < 2; ++round) {
        CHECK(use_plugin());
        CHECK(succeeds_in_a_child(use_plugin_and_openmp));
    }
    CHECK_EQUAL(count_threads(), 2);
}

int main(void) {
    RUN(test_a_child_is_the_first_to_load_the_runtime);
    RUN(test_the_runtimes_threads_do_not_hang_a_childs_own_openmp);
    return check_status();
}

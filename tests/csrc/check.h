/* Assertions for the C and C++ tests. A failed check is printed, and the test goes on.
 *
 *     int main(void) {
 *         RUN(test_something);
 *         return check_status();
 *     }
 */
#ifndef NINETOOTHED_TESTS_CHECK_H
#define NINETOOTHED_TESTS_CHECK_H

#include <ninetoothed.h>

#include <stdio.h>
#include <string.h>

/* The exit status of a test that cannot run here. Give it to ctest as SKIP_RETURN_CODE. */
#define CHECK_SKIPPED 77

static int check_failures = 0;

static inline int check_status(void) {
    return check_failures != 0;
}

static inline int check_that(int holds, const char *file, int line, const char *text) {
    if (!holds) {
        ++check_failures;
        fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
    }
    return holds;
}

static inline int check_equal(long long actual, long long expected, const char *file, int line,
                              const char *text) {
    if (!check_that(actual == expected, file, line, text)) {
        fprintf(stderr, "    got %lld, expected %lld\n", actual, expected);
    }
    return actual == expected;
}

static inline int check_result(NineToothedResult actual, NineToothedResult expected,
                               const char *words, const char *file, int line, const char *text) {
    const int holds = actual == expected && strstr(ninetoothed_last_error(), words) != NULL;
    if (!check_that(holds, file, line, text)) {
        fprintf(stderr, "    got %s \"%s\"\n    expected %s \"%s\"\n",
                ninetoothed_result_name(actual), ninetoothed_last_error(),
                ninetoothed_result_name(expected), words);
    }
    return holds;
}

/* Each check is true if it held. */
#define CHECK(condition) check_that(!!(condition), __FILE__, __LINE__, #condition)

/* For integers. */
#define CHECK_EQUAL(actual, expected)                                                              \
    check_equal((long long)(actual), (long long)(expected), __FILE__, __LINE__, #actual)

#define CHECK_SUCCESS(call) check_result((call), NINETOOTHED_SUCCESS, "", __FILE__, __LINE__, #call)

/* The call returns `result`, with a message that holds `words`. */
#define CHECK_FAILS(call, result, words)                                                           \
    check_result((call), (result), (words), __FILE__, __LINE__, #call)

#define RUN(test) (puts(#test), fflush(stdout), test())

#endif

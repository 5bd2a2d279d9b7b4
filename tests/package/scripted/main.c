/* Calls the dispatchers through the stand-in driver, and prints what came of each call. */
#include "cuda_stand_in.h"
#include "lookup.h"
#include "scale.h"

#include <stdio.h>

static void report(const char *call, NineToothedResult result) {
    static int64_t launches;
    printf("%s: %s", call, ninetoothed_result_name(result));
    if (stand_in.launches > launches) {
        printf(", %d programs of %.*s", (int)stand_in.grid[0], 3, stand_in.image + 1);
    }
    printf("\n");
    launches = stand_in.launches;
}

int main(void) {
    uint64_t size = 1000, huge = UINT64_MAX, few = 64;
    int64_t stride = 1, wild = INT64_MIN;
    double weight = 0.5;
    const NineToothedTensor x = {(void *)0x10000, &size, &stride};
    const NineToothedTensor bias = {(void *)0x20000, &size, &stride};
    const NineToothedTensor out = {(void *)0x30000, &size, &stride};
    const NineToothedTensor scalar = {&weight, NULL, NULL}, none = {NULL, NULL, NULL};
    const NineToothedTensor garbage = {NULL, &huge, &wild};
    const NineToothedTensor unreadable = {(void *)1, (uint64_t *)1, (int64_t *)1};

    report("with a bias", launch_scale(NULL, x, bias, scalar, none, out, 13, 1));
    report("garbage that is used", launch_scale(NULL, x, garbage, scalar, none, out, 13, 1));
    report("garbage", launch_scale(NULL, x, garbage, scalar, none, out, 13, 0));
    report("null", launch_scale(NULL, x, none, scalar, none, out, 12, 0));
    report("unreadable", launch_scale(NULL, x, unreadable, scalar, unreadable, out, 12, 0));
    report("another dtype", launch_scale(NULL, x, bias, scalar, none, out, 14, 0));

    const NineToothedTensor table = {x.data, &few, &stride}, index = {bias.data, &few, &stride};
    const NineToothedTensor found = {out.data, &few, &stride};
    report("small table", launch_lookup(NULL, table, index, found, 64));
    report("large table", launch_lookup(NULL, table, index, found, 32768));
    puts(ninetoothed_last_error());
}

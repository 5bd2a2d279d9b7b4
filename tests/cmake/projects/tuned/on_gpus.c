/* Calls the operator at each size through the stand-in driver, and prints what was launched. */
#include "accumulate.h"
#include "cuda_stand_in.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    const NineToothedResult preloaded = accumulate_preload(NULL);
    const int64_t loaded = stand_in.loaded_libraries;
    for (int index = 1; index < count; ++index) {
        const int64_t shape[] = {atoll(words[index])};
        const NineToothedArray array = {
            (void *)4096, NINETOOTHED_CUDA, NINETOOTHED_FLOAT32, 1, shape, NULL, 0};
        const int64_t before = stand_in.launches;
        if (accumulate_run(NULL, &array, 2, &array) != NINETOOTHED_SUCCESS) {
            puts(ninetoothed_last_error());
            return 1;
        }
        printf("%d launch of %d threads, blocks of %d\n", (int)(stand_in.launches - before),
               (int)stand_in.threads, (int)(shape[0] / stand_in.grid[0]));
    }
    return preloaded != NINETOOTHED_SUCCESS || stand_in.loaded_libraries != loaded;
}

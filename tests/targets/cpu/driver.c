/* Runs calls of one kernel from a plain C program, with each buffer in an allocation of its own.
 * It reads the calls from the standard input, and writes each buffer back to the output. */
#include <ninetoothed/cpu_kernel.h>
#include <stdio.h>
#include <stdlib.h>

extern const NineToothedCpuKernel entry;

static int64_t next(void) {
    int64_t number;
    if (fread(&number, sizeof number, 1, stdin) != 1) {
        exit(2);
    }
    return number;
}

int main(void) {
    for (int64_t calls = next(); calls > 0; --calls) {
        char *buffers[16];
        size_t sizes[16];
        uint64_t arguments[64];
        int64_t grid[3];
        void *scratch;
        const int64_t buffer_count = next();
        for (int64_t i = 0; i < buffer_count; ++i) {
            sizes[i] = (size_t)next();
            buffers[i] = malloc(sizes[i]);
            if (fread(buffers[i], 1, sizes[i], stdin) != sizes[i]) {
                return 2;
            }
        }
        for (int64_t i = 0, count = next(); i < count; ++i) {
            const int64_t buffer = next();
            arguments[i] = (uint64_t)next() + (buffer < 0 ? 0 : (uintptr_t)buffers[buffer]);
        }
        for (int axis = 0; axis < 3; ++axis) {
            grid[axis] = next();
        }
        if (posix_memalign(&scratch, NINETOOTHED_CPU_SCRATCH_ALIGNMENT, entry.scratch_size)) {
            return 2;
        }
        entry.run(arguments, grid, 0, grid[0] * grid[1] * grid[2], scratch);
        free(scratch);
        for (int64_t i = 0; i < buffer_count; ++i) {
            fwrite(buffers[i], 1, sizes[i], stdout);
            free(buffers[i]);
        }
    }
    return 0;
}

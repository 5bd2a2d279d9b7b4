/* A stand-in for libcuda.so.1 that runs nothing, but enforces the driver's rules and keeps notes.
 *
 * It has one GPU for each architecture in the variable STAND_IN_GPUS, which is "90" if unset. An
 * image is any text; one that starts with "bad" is refused when it is first needed. */
#ifndef NINETOOTHED_TESTS_CUDA_STAND_IN_H
#define NINETOOTHED_TESTS_CUDA_STAND_IN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    /* Set these: how many parameters a launch has, and which call of the driver is to fail. */
    int64_t parameter_count, failing_call, failing_status;

    /* If set, an image whose entry holds this text is refused, as one that starts with "bad" is. */
    const char *refused_entry;

    int64_t calls, launches, loaded_libraries, primary_references;

    /* The latest launch. */
    int64_t gpu, grid[3], threads, shared_memory, parameters[16];
    void *context, *stream;
    char image[32], entry[64];

    int64_t allocations, live_allocations, live_pools, early_launches;

    /* The latest allocation, and its pool. */
    int64_t allocated_bytes;
    uint64_t release_threshold;

    /* The latest copy, which is only noted. */
    const void *copied_to, *copied_from;
    int64_t copied_bytes;

    /* Set this to a new number to start a capture, which all blocking streams join, and to 0 to end
     * it. An allocation on one of them would be a node of the graph, and is refused. */
    uint64_t capture;
    int64_t live_side_streams;
} StandIn;

extern StandIn stand_in;

/* If set, each launch calls it, under the lock. Device memory is the host's. */
extern void (*stand_in_run)(const char *entry, int64_t programs, int64_t **parameters);

/* Calls the destructors of the objects that the graph of a capture holds. */
void stand_in_destroy_graph(uint64_t capture);

/* The rest are the driver's own. */
int cuCtxCreate_v2(void **context, unsigned flags, int device);
int cuCtxDestroy_v2(void *context);
int cuCtxGetCurrent(void **context);
int cuDeviceGet(int *device, int index);
int cuStreamCreate(void **stream, unsigned flags);

#ifdef __cplusplus
}
#endif

#endif

/* Memory on the CPU or the GPU. A program that uses the CUDA toolkit would call cudaMalloc and
 * cudaMemcpy instead; this one opens the driver at run time, so that it builds anywhere. */
#ifndef QUICKSTART_DEVICE_H
#define QUICKSTART_DEVICE_H

#include <stddef.h>

/* Makes the first GPU current, and returns its name. Returns NULL if there is none. */
const char *open_gpu(void);

/* `device` is NINETOOTHED_CPU or NINETOOTHED_CUDA. These end the program if they fail. */
void *device_allocate(int device, size_t size);
void device_free(int device, void *memory);
void device_copy(int device, void *to, const void *from, size_t size);
void device_wait(int device);

#endif

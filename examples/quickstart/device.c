#include "device.h"

#include <dlfcn.h>
#include <ninetoothed.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct {
    int (*initialize)(unsigned flags);
    int (*get_device)(int *device, int index);
    int (*get_name)(char *name, int size, int device);
    int (*retain_context)(void **context, int device);
    int (*set_context)(void *context);
    int (*allocate)(void **memory, size_t size);
    int (*free)(void *memory);
    int (*copy)(void *to, const void *from, size_t size);
    int (*wait)(void);
} cuda;

static int find(void *driver, const char *name, void *function) {
    void *address = dlsym(driver, name);
    memcpy(function, &address, sizeof address);
    return address != NULL;
}

static void require(int error, const char *action) {
    if (error) {
        fprintf(stderr, "Could not %s (error %d).\n", action, error);
        exit(EXIT_FAILURE);
    }
}

const char *open_gpu(void) {
    static char name[256];
    int device;
    void *context;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int found = driver && find(driver, "cuInit", &cuda.initialize) &&
                find(driver, "cuDeviceGet", &cuda.get_device) &&
                find(driver, "cuDeviceGetName", &cuda.get_name) &&
                find(driver, "cuDevicePrimaryCtxRetain", &cuda.retain_context) &&
                find(driver, "cuCtxSetCurrent", &cuda.set_context) &&
                find(driver, "cuMemAlloc_v2", &cuda.allocate) &&
                find(driver, "cuMemFree_v2", &cuda.free) && find(driver, "cuMemcpy", &cuda.copy) &&
                find(driver, "cuCtxSynchronize", &cuda.wait);
    if (!found || cuda.initialize(0) || cuda.get_device(&device, 0)) {
        return NULL;
    }
    require(cuda.get_name(name, sizeof name, device), "name the GPU");
    require(cuda.retain_context(&context, device), "open the GPU");
    require(cuda.set_context(context), "use the GPU");
    return name;
}

void *device_allocate(int device, size_t size) {
    void *memory = NULL;
    if (device == NINETOOTHED_CUDA) {
        require(cuda.allocate(&memory, size), "allocate GPU memory");
    } else {
        require((memory = malloc(size)) == NULL, "allocate memory");
    }
    return memory;
}

void device_free(int device, void *memory) {
    if (device == NINETOOTHED_CUDA) {
        require(cuda.free(memory), "free GPU memory");
    } else {
        free(memory);
    }
}

void device_copy(int device, void *to, const void *from, size_t size) {
    if (device == NINETOOTHED_CUDA) {
        require(cuda.copy(to, from, size), "copy GPU memory");
    } else {
        memcpy(to, from, size);
    }
}

void device_wait(int device) {
    if (device == NINETOOTHED_CUDA) {
        require(cuda.wait(), "finish the GPU's work");
    }
}

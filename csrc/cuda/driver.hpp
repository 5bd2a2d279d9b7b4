// The CUDA driver, opened on first use, so that one library runs with or without a GPU.
#pragma once

#include <ninetoothed/operator.h>

#include <atomic>
#include <cstddef>
#include <string>
#include <vector>

namespace ninetoothed::cuda {

// CUresult, CUcontext, CUlibrary, CUmemoryPool, CUkernel or CUfunction, CUgraph and CUuserObject.
using Status = int;
using Context = struct OpaqueContext *;
using Library = struct OpaqueLibrary *;
using Pool = struct OpaquePool *;
using Function = struct OpaqueFunction *;
using Graph = struct OpaqueGraph *;
using UserObject = struct OpaqueUserObject *;

struct Gpu {
    // A CUdevice.
    int handle;
    NineToothedGpuProperties properties;
    // Whether we hold the primary context, so that it outlives the call that first needed it.
    mutable std::atomic<bool> retained;
    // For our own memory; null until a call needs some.
    mutable std::atomic<Pool> pool;
};

// The functions have the driver's names, less the "cu".
struct Driver {
    Status (*Init)(unsigned flags);
    Status (*GetErrorName)(Status status, const char **name);
    Status (*DeviceGetCount)(int *count);
    Status (*DeviceGet)(int *device, int index);
    Status (*DeviceGetAttribute)(int *value, int attribute, int device);
    Status (*DevicePrimaryCtxRetain)(Context *context, int device);
    Status (*DevicePrimaryCtxRelease_v2)(int device);
    Status (*CtxGetCurrent)(Context *context);
    Status (*CtxGetDevice)(int *device);
    Status (*CtxPushCurrent_v2)(Context context);
    Status (*CtxPopCurrent_v2)(Context *context);
    Status (*StreamGetCtx)(NineToothedStream stream, Context *context);
    Status (*ThreadExchangeStreamCaptureMode)(int *mode);
    Status (*MemAllocAsync)(void **memory, uint64_t bytes, NineToothedStream stream);
    Status (*MemFreeAsync)(void *memory, NineToothedStream stream);
    Status (*LibraryLoadData)(Library *library, const void *image, void *jit_options,
                              void **jit_values, unsigned jit_count, void *options, void **values,
                              unsigned count);
    Status (*LibraryUnload)(Library library);
    Status (*LibraryGetKernel)(Function *kernel, Library library, const char *name);
    Status (*KernelGetFunction)(Function *function, Function kernel);
    Status (*KernelSetAttribute)(int attribute, int value, Function kernel, int device);
    Status (*OccupancyMaxActiveBlocksPerMultiprocessor)(int *blocks, Function function, int threads,
                                                        size_t shared_memory);
    Status (*TensorMapEncodeTiled)(void *map, int data_type, uint32_t rank, void *address,
                                   const uint64_t *sizes, const uint64_t *byte_strides,
                                   const uint32_t *box, const uint32_t *steps, int interleave,
                                   int swizzle, int promotion, int fill);
    Status (*LaunchKernel)(Function kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                           unsigned block_x, unsigned block_y, unsigned block_z,
                           unsigned shared_memory, NineToothedStream stream, void **parameters,
                           void **extra);
    // Few calls need these, so they may be null.
    Status (*DriverGetVersion)(int *version);
    Status (*MemcpyAsync)(void *to, const void *from, size_t bytes, NineToothedStream stream);
    Status (*LaunchKernelEx)(const void *configuration, Function kernel, void **parameters,
                             void **extra);
    Status (*MemPoolCreate)(Pool *pool, const void *properties);
    Status (*MemPoolDestroy)(Pool pool);
    Status (*MemPoolSetAttribute)(Pool pool, int attribute, void *value);
    Status (*MemAllocFromPoolAsync)(void **memory, size_t bytes, Pool pool,
                                    NineToothedStream stream);
    Status (*StreamGetCaptureInfo_v2)(NineToothedStream stream, int *state, uint64_t *id,
                                      Graph *graph, void *dependencies, size_t *count);
    Status (*StreamCreate)(NineToothedStream *stream, unsigned flags);
    Status (*StreamSynchronize)(NineToothedStream stream);
    Status (*StreamDestroy_v2)(NineToothedStream stream);
    Status (*UserObjectCreate)(UserObject *object, void *data, void (*destructor)(void *),
                               unsigned references, unsigned flags);
    Status (*UserObjectRelease)(UserObject object, unsigned references);
    Status (*GraphRetainUserObject)(Graph graph, UserObject object, unsigned references,
                                    unsigned flags);

    std::vector<Gpu> gpus;

    // A failure is not remembered: the next call tries again.
    static NineToothedResult open(const Driver *&driver) noexcept {
        driver = opened_.load(std::memory_order_acquire);
        return driver ? NINETOOTHED_SUCCESS : open_first(driver);
    }

    // Once `open` has succeeded.
    static const Driver &opened() noexcept { return *opened_.load(std::memory_order_acquire); }

    // A status as a result. `action` completes "the CUDA driver could not ...".
    NineToothedResult check(Status status, const char *action) const noexcept {
        return status == 0 ? NINETOOTHED_SUCCESS : refuse(status, action);
    }

    // Whether the status of a load blames the image, so that trying again cannot help.
    static bool blames_image(Status status) noexcept;

    // "the driver (CUDA 12.4)".
    std::string describe() const;

    // Refuses an index that names no GPU.
    NineToothedResult check_index(int index) const noexcept;

private:
    [[gnu::cold]] static NineToothedResult open_first(const Driver *&driver) noexcept;
    [[gnu::cold]] NineToothedResult refuse(Status status, const char *action) const noexcept;
    NineToothedResult find_functions(void *library) noexcept;
    NineToothedResult find_gpus();

    static inline std::atomic<const Driver *> opened_{nullptr};
};

} // namespace ninetoothed::cuda

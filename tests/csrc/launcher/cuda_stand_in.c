#include "cuda_stand_in.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { OUT_OF_MEMORY = 2, INVALID_HANDLE = 400, CONTEXT_IS_DESTROYED = 709 };
enum { CAPTURE_UNSUPPORTED = 900 };

/* Handles differ from indices, so that mixing them up shows. */
enum { MAX_GPUS = 8, FIRST_HANDLE = 50, POOL = 4096, MOST_BYTES = 64 << 20 };

typedef struct {
    int gpu, destroyed;
} Context;

typedef struct {
    char image[32], entry[64];
    int shared_memory[MAX_GPUS];
} Library;

typedef struct {
    int gpu;
    uint64_t release_threshold;
} MemoryPool;

typedef struct {
    void *data;
    void (*destructor)(void *);
    uint64_t graph;
} UserObject;

StandIn stand_in;
void (*stand_in_run)(const char *entry, int64_t programs, int64_t **parameters);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int gpu_count, architectures[MAX_GPUS];
static Context primaries[MAX_GPUS], contexts[POOL], *streams[POOL];
static Library libraries[POOL];
static MemoryPool memory_pools[POOL];
static UserObject user_objects[POOL];
static unsigned stream_flags[POOL];
static int context_count, stream_count, library_count, memory_pool_count, user_object_count;
static __thread Context *stack[16];
static __thread int depth;

static int enter(void) {
    pthread_mutex_lock(&mutex);
    return ++stand_in.calls == stand_in.failing_call ? (int)stand_in.failing_status : 0;
}

static int leave(int status) {
    pthread_mutex_unlock(&mutex);
    return status;
}

/* Defines a function of the driver, whose body runs under the lock unless the call is to fail. */
#define DRIVER(name, parameters, arguments)                                                        \
    static int name##_body parameters;                                                             \
    int name parameters {                                                                          \
        const int status = enter();                                                                \
        return leave(status ? status : name##_body arguments);                                     \
    }                                                                                              \
    static int name##_body parameters

static Context *current(void) {
    return depth > 0 ? stack[depth - 1] : NULL;
}

static int check_context(const Context *context) {
    return !context ? INVALID_CONTEXT : context->destroyed ? CONTEXT_IS_DESTROYED : 0;
}

static int context_of(void *stream, Context **context) {
    const uintptr_t offset = (uintptr_t)stream - (uintptr_t)streams;
    if ((uintptr_t)stream > 2 && offset >= sizeof streams) {
        return INVALID_HANDLE;
    }
    *context = (uintptr_t)stream > 2 ? *(Context **)stream : current();
    return check_context(*context);
}

int cuGetErrorName(int status, const char **name) {
    *name = status == INVALID_IMAGE ? "CUDA_ERROR_INVALID_IMAGE" : NULL;
    return *name ? 0 : INVALID_VALUE;
}

int cuDriverGetVersion(int *version) {
    *version = 12040;
    return 0;
}

/* These two put things back, so a caller has no answer to their failure. They never fail. */
int cuCtxPopCurrent_v2(void **context) {
    *context = stack[--depth];
    return 0;
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    pthread_mutex_lock(&mutex);
    stand_in.primary_references -= device >= FIRST_HANDLE;
    return leave(0);
}

DRIVER(cuInit, (unsigned flags), (flags)) {
    const char *text = getenv("STAND_IN_GPUS") ? getenv("STAND_IN_GPUS") : "90";
    int length;
    for (gpu_count = 0; sscanf(text, "%d%n", &architectures[gpu_count], &length) == 1;
         ++gpu_count) {
        primaries[gpu_count].gpu = gpu_count;
        text += length;
    }
    return flags ? INVALID_VALUE : gpu_count ? 0 : NO_DEVICE;
}

DRIVER(cuDeviceGetCount, (int *count), (count)) {
    *count = gpu_count;
    return 0;
}

DRIVER(cuDeviceGet, (int *device, int index), (device, index)) {
    *device = FIRST_HANDLE + index;
    return 0;
}

DRIVER(cuDeviceGetAttribute, (int *value, int attribute, int device), (value, attribute, device)) {
    const int architecture = architectures[device - FIRST_HANDLE];
    const int kibibytes = architecture == 80 ? 163 : architecture < 90 ? 99 : 227;
    *value = attribute == 75   ? architecture / 10
             : attribute == 76 ? architecture % 10
             : attribute == 16 ? 132
             : attribute == 97 ? 1024 * kibibytes
                               : -1;
    return *value < 0 ? INVALID_VALUE : 0;
}

DRIVER(cuDevicePrimaryCtxRetain, (void **context, int device), (context, device)) {
    *context = &primaries[device - FIRST_HANDLE];
    ++stand_in.primary_references;
    return 0;
}

DRIVER(cuCtxCreate_v2, (void **context, unsigned flags, int device), (context, flags, device)) {
    contexts[context_count].gpu = device - FIRST_HANDLE;
    *context = stack[depth++] = &contexts[context_count++];
    return flags ? INVALID_VALUE : 0;
}

DRIVER(cuCtxDestroy_v2, (void *context), (context)) {
    ((Context *)context)->destroyed = 1;
    depth -= context == current();
    return 0;
}

DRIVER(cuCtxGetCurrent, (void **context), (context)) {
    *context = current();
    return 0;
}

DRIVER(cuCtxGetDevice, (int *device), (device)) {
    *device = current() ? FIRST_HANDLE + current()->gpu : -1;
    return check_context(current());
}

DRIVER(cuCtxPushCurrent_v2, (void *context), (context)) {
    stack[depth++] = context;
    return 0;
}

DRIVER(cuStreamCreate, (void **stream, unsigned flags), (stream, flags)) {
    streams[stream_count] = current();
    stream_flags[stream_count] = flags;
    *stream = &streams[stream_count++];
    stand_in.live_side_streams += flags == 1;
    return flags > 1 ? INVALID_VALUE : check_context(current());
}

static int is_side_stream(void *stream) {
    return (uintptr_t)stream > 2 && stream_flags[(Context **)stream - streams];
}

int cuStreamDestroy_v2(void *stream) {
    pthread_mutex_lock(&mutex);
    stand_in.live_side_streams -= is_side_stream(stream);
    return leave(0);
}

DRIVER(cuStreamSynchronize, (void *stream), (stream)) {
    return stand_in.capture && !is_side_stream(stream) ? CAPTURE_UNSUPPORTED : 0;
}

/* The launcher takes a failure for "no", so this never fails. */
int cuStreamGetCaptureInfo_v2(void *stream, int *state, uint64_t *id, uintptr_t *graph) {
    *state = stand_in.capture && !is_side_stream(stream);
    *graph = *id = stand_in.capture;
    return 0;
}

DRIVER(cuUserObjectCreate, (UserObject * *object, void *data, void (*destructor)(void *)),
       (object, data, destructor)) {
    *object = &user_objects[user_object_count++ % POOL];
    **object = (UserObject){data, destructor, 0};
    return 0;
}

int cuUserObjectRelease(UserObject *object) {
    object->graph = 0;
    object->destructor(object->data);
    return 0;
}

DRIVER(cuGraphRetainUserObject, (uintptr_t graph, UserObject *object), (graph, object)) {
    object->graph = graph;
    return 0;
}

void stand_in_destroy_graph(uint64_t capture) {
    for (int index = 0; index < POOL; ++index) {
        if (user_objects[index].graph == capture) {
            cuUserObjectRelease(&user_objects[index]);
        }
    }
}

DRIVER(cuStreamGetCtx, (void *stream, Context **context), (stream, context)) {
    return context_of(stream, context);
}

int cuThreadExchangeStreamCaptureMode(int *mode) {
    static __thread int held;
    const int previous = held;
    held = *mode;
    *mode = previous;
    return 0;
}

DRIVER(cuMemAllocAsync, (void **memory, size_t bytes, void *stream), (memory, bytes, stream)) {
    Context *context;
    const int status = context_of(stream, &context);
    if (!status && stand_in.capture && !is_side_stream(stream)) {
        return CAPTURE_UNSUPPORTED;
    }
    if (status || bytes > MOST_BYTES || posix_memalign(memory, 256, bytes) != 0) {
        return status ? status : OUT_OF_MEMORY;
    }
    ++stand_in.allocations;
    ++stand_in.live_allocations;
    stand_in.allocated_bytes = (int64_t)bytes;
    return 0;
}

/* The properties start with the kind of memory, of handle and of place, and then the place. */
DRIVER(cuMemPoolCreate, (MemoryPool * *pool, const int *properties), (pool, properties)) {
    static const char zeros[72];
    if (properties[0] != 1 || properties[1] != 0 || properties[2] != 1 ||
        memcmp(properties + 4, zeros, sizeof zeros) != 0) {
        return INVALID_VALUE;
    }
    *pool = &memory_pools[memory_pool_count++ % POOL];
    (*pool)->gpu = properties[3] - FIRST_HANDLE;
    ++stand_in.live_pools;
    return 0;
}

DRIVER(cuMemPoolSetAttribute, (MemoryPool * pool, int attribute, uint64_t *value),
       (pool, attribute, value)) {
    pool->release_threshold = *value;
    return attribute == 4 ? 0 : INVALID_VALUE;
}

int cuMemPoolDestroy(MemoryPool *pool) {
    pthread_mutex_lock(&mutex);
    stand_in.live_pools -= pool != NULL;
    return leave(0);
}

DRIVER(cuMemAllocFromPoolAsync, (void **memory, size_t bytes, MemoryPool *pool, void *stream),
       (memory, bytes, pool, stream)) {
    Context *context;
    const int status = context_of(stream, &context);
    if (status || context->gpu != pool->gpu) {
        return status ? status : INVALID_VALUE;
    }
    stand_in.release_threshold = pool->release_threshold;
    return cuMemAllocAsync_body(memory, bytes, stream);
}

DRIVER(cuMemcpyAsync, (void *to, const void *from, size_t bytes, void *stream),
       (to, from, bytes, stream)) {
    Context *context;
    const int status = current() ? context_of(stream, &context) : INVALID_CONTEXT;
    if (!status) {
        stand_in.copied_to = to;
        stand_in.copied_from = from;
        stand_in.copied_bytes = (int64_t)bytes;
    }
    return status;
}

/* It puts things back too. */
int cuMemFreeAsync(void *memory, void *stream) {
    Context *context;
    pthread_mutex_lock(&mutex);
    const int status = context_of(stream, &context);
    if (!status) {
        free(memory);
        --stand_in.live_allocations;
    }
    return leave(status);
}

DRIVER(cuLibraryLoadData, (Library * *library, const char *image), (library, image)) {
    *library = &libraries[library_count++ % POOL];
    memset(*library, 0, sizeof **library);
    snprintf((*library)->image, sizeof(*library)->image, "%s", image);
    ++stand_in.loaded_libraries;
    return 0;
}

DRIVER(cuLibraryUnload, (Library * library), (library)) {
    stand_in.loaded_libraries -= library != NULL;
    return 0;
}

DRIVER(cuLibraryGetKernel, (Library * *kernel, Library *library, const char *name),
       (kernel, library, name)) {
    snprintf(library->entry, sizeof library->entry, "%s", name);
    *kernel = library;
    return 0;
}

DRIVER(cuKernelGetFunction, (Library * *function, Library *kernel), (function, kernel)) {
    *function = kernel;
    const int refused = strncmp(kernel->image, "bad", 3) == 0 ||
                        (stand_in.refused_entry && strstr(kernel->entry, stand_in.refused_entry));
    return refused ? INVALID_IMAGE : check_context(current());
}

DRIVER(cuKernelSetAttribute, (int attribute, int value, Library *kernel, int device),
       (attribute, value, kernel, device)) {
    kernel->shared_memory[device - FIRST_HANDLE] = value;
    return attribute == 8 ? 0 : INVALID_VALUE;
}

DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, (int *blocks, Library *function, int threads),
       (blocks, function, threads)) {
    *blocks = 256 / threads;
    return function ? check_context(current()) : INVALID_HANDLE;
}

/* The map's first word, which a launch notes, is the address plus the innermost size and side. */
DRIVER(cuTensorMapEncodeTiled,
       (int64_t *map, int data_type, uint32_t rank, void *address, const uint64_t *sizes,
        const uint64_t *strides, const uint32_t *box),
       (map, data_type, rank, address, sizes, strides, box)) {
    if ((uintptr_t)map % 64 != 0 || data_type > 4 || (uintptr_t)address % 16 != 0) {
        return INVALID_VALUE;
    }
    for (uint32_t axis = 0; axis < rank; ++axis) {
        if (sizes[axis] == 0 || sizes[axis] > 1ull << 32 || box[axis] > 256 ||
            (axis > 0 && (strides[axis - 1] % 16 != 0 || strides[axis - 1] >= 1ull << 40))) {
            return INVALID_VALUE;
        }
    }
    *map = (int64_t)((uintptr_t)address + sizes[0] + box[0]);
    return check_context(current());
}

DRIVER(cuLaunchKernel,
       (Library * kernel, unsigned x, unsigned y, unsigned z, unsigned threads, unsigned block_y,
        unsigned block_z, int shared, void *stream, int64_t **parameters),
       (kernel, x, y, z, threads, block_y, block_z, shared, stream, parameters)) {
    Context *context;
    const int status = context_of(stream, &context);
    if (status) {
        return status;
    }
    if (!x || !y || !z || x > INT32_MAX || y > 65535 || z > 65535 || block_y != 1 || block_z != 1 ||
        (shared > 48 * 1024 && shared > kernel->shared_memory[context->gpu])) {
        return INVALID_VALUE;
    }
    ++stand_in.launches;
    stand_in.gpu = context->gpu;
    stand_in.grid[0] = x;
    stand_in.grid[1] = y;
    stand_in.grid[2] = z;
    stand_in.threads = threads;
    stand_in.shared_memory = shared;
    stand_in.context = context;
    stand_in.stream = stream;
    memcpy(stand_in.image, kernel->image, sizeof stand_in.image);
    memcpy(stand_in.entry, kernel->entry, sizeof stand_in.entry);
    for (int index = 0; index < stand_in.parameter_count; ++index) {
        stand_in.parameters[index] = *parameters[index];
    }
    if (stand_in_run) {
        stand_in_run(kernel->entry, x, parameters);
    }
    return 0;
}

typedef struct {
    unsigned grid[3], block[3], shared_memory;
    void *stream;
    const int *attributes;
    unsigned attribute_count;
} LaunchConfiguration;

/* It knows only the attribute that lets a kernel start early. */
DRIVER(cuLaunchKernelEx, (const LaunchConfiguration *launch, Library *kernel, int64_t **parameters),
       (launch, kernel, parameters)) {
    if (launch->attribute_count != 1 || launch->attributes[0] != 6 || launch->attributes[2] != 1) {
        return INVALID_VALUE;
    }
    const unsigned *grid = launch->grid, *block = launch->block;
    ++stand_in.early_launches;
    return cuLaunchKernel_body(kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                               (int)launch->shared_memory, launch->stream, parameters);
}

#include "cuda/driver.hpp"

#include "core/error.hpp"

#include <dlfcn.h>

#include <memory>
#include <mutex>

namespace ninetoothed::cuda {
namespace {

using core::fail;

enum Attribute {
    multiprocessor_count = 16,
    capability_major = 75,
    capability_minor = 76,
    shared_memory_with_opt_in = 97
};

NineToothedResult result_for(Status status) {
    switch (status) {
    case 2: // out of memory
        return NINETOOTHED_INSUFFICIENT_WORKSPACE;
    case 3:   // not initialized, as after fork
    case 4:   // shutting down
    case 201: // invalid context
    case 709: // destroyed context
        return NINETOOTHED_DEVICE_NOT_INITIALIZED;
    case 34:  // a stub library
    case 100: // no device
    case 101: // invalid device
    case 803: // the library and the kernel module differ
        return NINETOOTHED_DEVICE_NOT_FOUND;
    case 209: // no binary for this GPU
    case 221: // no PTX compiler
    case 222: // PTX newer than the driver
        return NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED;
    case 400: // invalid handle, such as a stream
        return NINETOOTHED_BAD_PARAM;
    default:
        return NINETOOTHED_INTERNAL_ERROR;
    }
}

} // namespace

NineToothedResult Driver::open_first(const Driver *&driver) noexcept {
    return core::without_exceptions([&]() -> NineToothedResult {
        static std::mutex opening;
        const std::lock_guard<std::mutex> lock(opening);
        driver = opened_.load(std::memory_order_relaxed);
        if (driver) {
            return NINETOOTHED_SUCCESS;
        }
        // Neither the library nor the table is ever freed: other destructors may still call us.
        static void *library = nullptr;
        if (!library && !(library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL))) {
            return fail(NINETOOTHED_DEVICE_NOT_FOUND, "there is no CUDA driver: %s", dlerror());
        }
        auto created = std::make_unique<Driver>();
        NINETOOTHED_TRY(created->find_functions(library));
        NINETOOTHED_TRY(created->check(created->Init(0), "start"));
        NINETOOTHED_TRY(created->find_gpus());
        driver = created.release();
        opened_.store(driver, std::memory_order_release);
        return NINETOOTHED_SUCCESS;
    });
}

NineToothedResult Driver::find_functions(void *library) noexcept {
    const char *missing = nullptr;
    const auto find = [&](auto &function, const char *name) {
        function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
        missing = function ? missing : name;
    };
#define FIND(function) find(function, "cu" #function)
    FIND(Init);
    FIND(GetErrorName);
    FIND(DeviceGetCount);
    FIND(DeviceGet);
    FIND(DeviceGetAttribute);
    FIND(DevicePrimaryCtxRetain);
    FIND(DevicePrimaryCtxRelease_v2);
    FIND(CtxGetCurrent);
    FIND(CtxGetDevice);
    FIND(CtxPushCurrent_v2);
    FIND(CtxPopCurrent_v2);
    FIND(StreamGetCtx);
    FIND(ThreadExchangeStreamCaptureMode);
    FIND(MemAllocAsync);
    FIND(MemFreeAsync);
    FIND(LibraryLoadData);
    FIND(LibraryUnload);
    FIND(LibraryGetKernel);
    FIND(KernelGetFunction);
    FIND(KernelSetAttribute);
    FIND(OccupancyMaxActiveBlocksPerMultiprocessor);
    FIND(TensorMapEncodeTiled);
    FIND(LaunchKernel);
    if (missing) {
        return fail(NINETOOTHED_DEVICE_NOT_FOUND,
                    "the CUDA driver lacks %s; install version 525 or later", missing);
    }
    FIND(DriverGetVersion);
    FIND(MemcpyAsync);
    FIND(LaunchKernelEx);
    FIND(MemPoolCreate);
    FIND(MemPoolDestroy);
    FIND(MemPoolSetAttribute);
    FIND(MemAllocFromPoolAsync);
    FIND(StreamGetCaptureInfo_v2);
    FIND(StreamCreate);
    FIND(StreamSynchronize);
    FIND(StreamDestroy_v2);
    FIND(UserObjectCreate);
    FIND(UserObjectRelease);
    FIND(GraphRetainUserObject);
#undef FIND
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Driver::find_gpus() {
    int count = 0;
    NINETOOTHED_TRY(check(DeviceGetCount(&count), "count the GPUs"));
    if (count <= 0) {
        return fail(NINETOOTHED_DEVICE_NOT_FOUND, "the CUDA driver sees no GPU");
    }
    gpus = std::vector<Gpu>(count);
    for (int index = 0; index < count; ++index) {
        Gpu &gpu = gpus[index];
        NINETOOTHED_TRY(check(DeviceGet(&gpu.handle, index), "find a GPU"));
        const auto read = [&](Attribute attribute, int &value) {
            return check(DeviceGetAttribute(&value, attribute, gpu.handle), "describe a GPU");
        };
        int major, minor;
        NINETOOTHED_TRY(read(capability_major, major));
        NINETOOTHED_TRY(read(capability_minor, minor));
        NINETOOTHED_TRY(read(multiprocessor_count, gpu.properties.multiprocessors));
        NINETOOTHED_TRY(read(shared_memory_with_opt_in, gpu.properties.shared_memory));
        gpu.properties.architecture = 10 * major + minor;
    }
    return NINETOOTHED_SUCCESS;
}

bool Driver::blames_image(Status status) noexcept {
    switch (status) {
    case 1:   // invalid value, such as its amount of shared memory
    case 200: // invalid image
    case 209: // no binary for this GPU
    case 218: // invalid PTX
    case 221: // no PTX compiler
    case 222: // PTX newer than the driver
    case 223: // compiling PTX is turned off
    case 300: // invalid source
    case 302: // a symbol that it links to is missing
    case 303: // it could not be initialized
    case 500: // its entry is missing
    case 701: // it needs too many registers or threads
    case 801: // not supported
        return true;
    default:
        return false;
    }
}

std::string Driver::describe() const {
    int version;
    if (!DriverGetVersion || DriverGetVersion(&version) != 0) {
        return "the driver";
    }
    return "the driver (CUDA " + std::to_string(version / 1000) + "." +
           std::to_string(version % 1000 / 10) + ")";
}

NineToothedResult Driver::check_index(int index) const noexcept {
    if (static_cast<size_t>(index) >= gpus.size()) {
        return fail(NINETOOTHED_DEVICE_NOT_FOUND, "there is no cuda:%d; the driver sees %zu GPU%s",
                    index, gpus.size(), gpus.size() == 1 ? "" : "s");
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Driver::refuse(Status status, const char *action) const noexcept {
    const char *name = nullptr;
    GetErrorName(status, &name);
    return fail(result_for(status), "the CUDA driver could not %s: %s (%d)", action,
                name ? name : "an unknown error", status);
}

} // namespace ninetoothed::cuda

NineToothedResult ninetoothed_gpu_properties(int32_t device_index,
                                             NineToothedGpuProperties *properties) {
    if (!properties) {
        return ninetoothed::core::fail(NINETOOTHED_NULL_POINTER, "`properties` is NULL");
    }
    const ninetoothed::cuda::Driver *driver;
    NINETOOTHED_TRY(ninetoothed::cuda::Driver::open(driver));
    NINETOOTHED_TRY(driver->check_index(device_index));
    *properties = driver->gpus[device_index].properties;
    return NINETOOTHED_SUCCESS;
}

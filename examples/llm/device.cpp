#include "device.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>

namespace {

template <typename... Arguments>
void cuda(const std::string &name, Arguments... arguments) {
    static void *const driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *const function = driver ? dlsym(driver, name.c_str()) : nullptr;
    if (!function) {
        throw std::runtime_error("no NVIDIA driver was found: use --device cpu");
    }
    if (const int error = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...)) {
        const char *text = "an unknown error";
        cuda("cuGetErrorString", error, &text);
        throw std::runtime_error(name + " failed: " + text);
    }
}

} // namespace

Device::Device(int type) : type(type) {
    if (type == NINETOOTHED_CUDA) {
        void *context;
        cuda("cuInit", 0u);
        cuda("cuDevicePrimaryCtxRetain", &context, 0);
        cuda("cuCtxSetCurrent", context);
        cuda("cuStreamCreate", &stream, 0u);
    }
}

void *Device::allocate(size_t bytes) const {
    void *memory;
    if (type == NINETOOTHED_CUDA) {
        cuda("cuMemAlloc_v2", &memory, bytes);
        return memory;
    }
    // Each step reads all the weights, which is faster from huge pages.
    constexpr size_t huge_page = 2 << 20;
    if (posix_memalign(&memory, bytes < huge_page ? 256 : huge_page, bytes) != 0) {
        throw std::runtime_error("there is no room for " + std::to_string(bytes) + " more bytes");
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    return std::memset(memory, 0, bytes);
}

void *Device::allocate_shared(size_t bytes) const {
    if (type == NINETOOTHED_CPU) {
        return allocate(bytes);
    }
    void *memory;
    cuda("cuMemAllocHost_v2", &memory, bytes);
    return memory;
}

void Device::upload(void *to, const void *from, size_t bytes) const {
    if (type == NINETOOTHED_CUDA) {
        cuda("cuMemcpyHtoDAsync_v2", to, from, bytes, stream);
        wait();
    } else {
        std::memcpy(to, from, bytes);
    }
}

void Device::wait() const {
    if (type == NINETOOTHED_CUDA) {
        cuda("cuStreamSynchronize", stream);
    }
}

std::function<void()> Device::record(std::function<void()> work) const {
    if (type == NINETOOTHED_CPU) {
        return work;
    }
    void *graph, *runnable;
    cuda("cuStreamBeginCapture_v2", stream, 0);
    work();
    cuda("cuStreamEndCapture", stream, &graph);
    cuda("cuGraphInstantiateWithFlags", &runnable, graph, 0ull);
    cuda("cuGraphUpload", runnable, stream);
    return [runnable, stream = stream] { cuda("cuGraphLaunch", runnable, stream); };
}

#include "memory.hpp"

#include <dlfcn.h>
#include <ninetoothed.h>

#include <cstring>
#include <stdexcept>
#include <string>

namespace {

void *const driver = dlopen("libcuda.so.1", RTLD_NOW);

template <typename... Arguments>
int call(const char *function, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(driver, function))(arguments...);
}

template <typename... Arguments>
void require(const char *function, Arguments... arguments) {
    if (const int error = call(function, arguments...)) {
        throw std::runtime_error(function + (" failed with error " + std::to_string(error)));
    }
}

} // namespace

bool open_gpu() {
    if (!driver || call("cuInit", 0u) != 0) {
        return false;
    }
    void *context;
    require("cuDevicePrimaryCtxRetain", &context, 0);
    require("cuCtxSetCurrent", context);
    return true;
}

std::shared_ptr<void> allocate(int device, size_t size) {
    if (device == NINETOOTHED_CPU) {
        return {operator new(size), [](void *memory) { operator delete(memory); }};
    }
    void *allocated;
    require("cuMemAlloc_v2", &allocated, size);
    return {allocated, [](void *memory) { call("cuMemFree_v2", memory); }};
}

void copy(int device, void *to, const void *from, size_t size) {
    if (device == NINETOOTHED_CPU) {
        std::memcpy(to, from, size);
    } else {
        require("cuMemcpy", to, from, size);
    }
}

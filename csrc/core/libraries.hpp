// The libraries that the process has loaded.
#pragma once

#include <link.h>

#include <cstddef>
#include <cstdint>

namespace ninetoothed::core {

// The loader keeps each library mapped during its visit, which returns true to stop.
template <typename Visit>
bool visit_libraries(Visit visit) noexcept {
    const auto callback = [](dl_phdr_info *library, size_t, void *erased) -> int {
        return (*static_cast<Visit *>(erased))(*library);
    };
    return dl_iterate_phdr(callback, &visit) != 0;
}

// Whether the address is in a segment of the library that allows `access`, such as PF_W.
inline bool holds(const dl_phdr_info &library, const void *address, unsigned access) noexcept {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - library.dlpi_addr;
    for (int index = 0; index < library.dlpi_phnum; ++index) {
        const auto &segment = library.dlpi_phdr[index];
        if (segment.p_type == PT_LOAD && (segment.p_flags & access) != 0 &&
            offset - segment.p_vaddr < segment.p_memsz) {
            return true;
        }
    }
    return false;
}

} // namespace ninetoothed::core

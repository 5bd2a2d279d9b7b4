// Counts allocations, and makes one fail. It replaces `new`, so include it once in a program.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <new>

namespace {

int64_t allocations = 0, failing_allocation = 0;

} // namespace

[[gnu::noinline]] void *operator new(size_t size) {
    void *memory = ++allocations == failing_allocation ? nullptr : malloc(size ? size : 1);
    return memory ? memory : throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void *memory) noexcept {
    free(memory);
}

[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept {
    free(memory);
}

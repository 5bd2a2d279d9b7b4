// Memory that a thread keeps from one call to the next, and that is freed when the thread ends.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace ninetoothed::core {

// Each `Owner` has its own.
template <typename Owner>
class ThreadMemory {
public:
    static constexpr uint64_t alignment = 64;

    // Null until `reserve` has succeeded.
    static void *get() noexcept { return block_.memory; }

    // `size` is a multiple of the alignment. Growing loses the contents. Null if there is no
    // memory.
    static void *reserve(uint64_t size) noexcept {
        if (size > block_.size) {
            thread_local const FreeAtThreadExit owner;
            std::free(block_.memory);
            block_.memory = std::aligned_alloc(alignment, size);
            block_.size = block_.memory ? size : 0;
        }
        return block_.memory;
    }

private:
    struct Block {
        void *memory;
        uint64_t size;
    };

    struct FreeAtThreadExit {
        ~FreeAtThreadExit() {
            std::free(block_.memory);
            block_ = {};
        }
    };

    // It has no destructor of its own, so that a call from a later destructor still finds it valid.
    static inline thread_local Block block_ = {};
};

} // namespace ninetoothed::core

// A host program may have told some of its threads to flush subnormals, to round another way or to
// trap. A value must not depend on which thread computes it.
#pragma once

#include <cstdint>

namespace ninetoothed::binary {

// Gives this thread IEEE 754's default behaviour, for as long as it lives.
class DefaultFloatMode {
public:
    DefaultFloatMode() noexcept : saved_(read()) {
        if (is_unusual()) {
            write(usual);
        }
    }
    DefaultFloatMode(const DefaultFloatMode &) = delete;
    DefaultFloatMode &operator=(const DefaultFloatMode &) = delete;

    ~DefaultFloatMode() {
        if (is_unusual()) {
            write(saved_);
        }
    }

private:
#if defined(__x86_64__)
    static constexpr uint64_t usual = 0x1f80, status_flags = 0x3f;
    static uint64_t read() noexcept { return __builtin_ia32_stmxcsr(); }
    static void write(uint64_t mode) noexcept {
        __builtin_ia32_ldmxcsr(static_cast<uint32_t>(mode));
    }
#elif defined(__aarch64__)
    static constexpr uint64_t usual = 0, status_flags = 0;
    static uint64_t read() noexcept {
        uint64_t mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void write(uint64_t mode) noexcept { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
    static constexpr uint64_t usual = 0, status_flags = 0;
    static uint64_t read() noexcept { return usual; }
    static void write(uint64_t) noexcept {}
#endif

    bool is_unusual() const noexcept { return (saved_ & ~status_flags) != usual; }

    uint64_t saved_;
};

} // namespace ninetoothed::binary

#include "binary/cpu/streaming.hpp"

#include <unistd.h>

namespace ninetoothed::binary {

#ifdef __x86_64__

namespace {

// A server's last cache is shared with many other cores, so no more than this is counted on.
int64_t cache_size([[maybe_unused]] int level, int64_t usual, int64_t most) noexcept {
    int64_t size = 0;
#ifdef _SC_LEVEL3_CACHE_SIZE
    size = sysconf(level == 2 ? _SC_LEVEL2_CACHE_SIZE : _SC_LEVEL3_CACHE_SIZE);
#endif
    return size <= 0 ? usual : size < most ? size : most;
}

} // namespace

bool streaming_pays(int64_t bytes, int threads) noexcept {
    constexpr int64_t mebibyte = 1 << 20;
    if (bytes < 4 * mebibyte) {
        return false;
    }
    static const int64_t own = cache_size(2, mebibyte, 4 * mebibyte);
    static const int64_t shared = cache_size(3, 32 * mebibyte, 32 * mebibyte);
    // AMD's last cache serves only a few cores, and is much faster than memory. Intel's is neither.
    static const bool is_near = (__builtin_cpu_init(), __builtin_cpu_is("amd"));
    return bytes > shared / 8 * (is_near ? 7 : 4) + threads * own;
}

#else

// Arm's cores notice whole lines being written, and stream them by themselves.
bool streaming_pays(int64_t, int) noexcept {
    return false;
}

#endif

} // namespace ninetoothed::binary

#include "binary/cpu/streaming.hpp"

#include "cpu/level.hpp"

#include <ninetoothed/detail/binary_loop.hpp>
#include <unistd.h>

namespace ninetoothed::binary {

#ifdef __x86_64__

namespace {

void stream_baseline(char *to, const char *from, int bytes, char *rest) {
    for (int offset = 0; offset < bytes; offset += 16) {
        _mm_stream_si128(reinterpret_cast<__m128i *>(to + offset),
                         _mm_load_si128(reinterpret_cast<const __m128i *>(from + offset)));
    }
    std::memcpy(rest, from + bytes, 64);
}

[[NINETOOTHED_TARGET_AVX2]] void stream_avx2(char *to, const char *from, int bytes, char *rest) {
    for (int offset = 0; offset < bytes; offset += 32) {
        _mm256_stream_si256(reinterpret_cast<__m256i *>(to + offset),
                            _mm256_load_si256(reinterpret_cast<const __m256i *>(from + offset)));
    }
    std::memcpy(rest, from + bytes, 64);
}

[[NINETOOTHED_TARGET_AVX512]] void stream_avx512(char *to, const char *from, int bytes,
                                                 char *rest) {
    for (int offset = 0; offset < bytes; offset += 64) {
        _mm512_stream_si512(reinterpret_cast<__m512i *>(to + offset),
                            _mm512_load_si512(from + offset));
    }
    std::memcpy(rest, from + bytes, 64);
}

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
    return bytes > shared / 2 + threads * own;
}

StreamingWriter::StreamingWriter() noexcept {
    static constexpr decltype(stream_) streams[] = {stream_baseline, stream_avx2, stream_avx512};
    stream_ = streams[static_cast<int>(cpu::level())];
}

StreamingWriter::~StreamingWriter() {
    if (next_ != nullptr) {
        flush();
        // Streaming stores are not ordered with the ordinary ones that tell others we are done.
        _mm_sfence();
    }
}

#else

// Arm's cores notice whole lines being written, and stream them by themselves.
bool streaming_pays(int64_t, int) noexcept {
    return false;
}

StreamingWriter::StreamingWriter() noexcept : stream_(nullptr) {}

StreamingWriter::~StreamingWriter() = default;

#endif

} // namespace ninetoothed::binary

#include "binary/cpu/kernel.hpp"

#include <cstring>

namespace ninetoothed::binary {
namespace {

// Copies fewer than `block_bytes` bytes as two pieces that overlap, which is faster than a call.
template <int Piece = detail::block_bytes / 2>
[[gnu::always_inline]] inline void copy_short(char *to, const char *from, int bytes) {
    if (bytes >= Piece) {
        std::memcpy(to, from, Piece);
        std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
    } else if constexpr (Piece > 1) {
        copy_short<Piece / 2>(to, from, bytes);
    }
}

void copy(char *to, const char *from, int bytes) {
    if (bytes < detail::block_bytes) {
        copy_short(to, from, bytes);
    } else {
        std::memcpy(to, from, bytes);
    }
}

void pad(char *block, int block_size, const char *data, int size) {
    // In every type these bytes are an ordinary number, which takes no slow path.
    for (int offset = size & -detail::block_bytes; offset < block_size;
         offset += detail::block_bytes) {
        std::memset(block + offset, 0x3f, detail::block_bytes);
        asm("" ::: "memory"); // or the loop becomes a call
    }
    copy(block, data, size);
}

} // namespace

void Kernel::run_padded(char *c, const char *a, const char *b, int count) const noexcept {
    alignas(64) char c_block[max_block_bytes], a_block[max_block_bytes], b_block[max_block_bytes];
    pad(a_block, multiple * a_size, a, count * a_size);
    pad(b_block, multiple * b_size, b, count * b_size);
    static constexpr detail::LoopOptions options = {{1, 0}, {1, 0}, nullptr};
    loop(c_block, a_block, b_block, multiple, options);
    copy(c, c_block, count * c_size);
}

} // namespace ninetoothed::binary

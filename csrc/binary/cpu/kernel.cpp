#include "binary/cpu/kernel.hpp"

#include <ninetoothed/detail/binary_loop.hpp>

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

// In every type these bytes are an ordinary number, which takes no slow path.
constexpr char padding = 0x3f;

void pad_by_copying(char *block, int block_size, const char *data, int size) {
    for (int offset = size & -detail::block_bytes; offset < block_size;
         offset += detail::block_bytes) {
        std::memset(block + offset, padding, detail::block_bytes);
        asm("" ::: "memory"); // or the loop becomes a call
    }
    copy(block, data, size);
}

#ifdef __x86_64__
// The kernel's loads can be served from whole stores at once, but must wait for pieces.
[[NINETOOTHED_TARGET_AVX512]] void pad_by_masking(char *block, int block_size, const char *data,
                                                  int size) {
    for (int offset = 0; offset < block_size; offset += detail::block_bytes) {
        const int present = size - offset;
        __m512i line = _mm512_set1_epi8(padding);
        if (present > 0) {
            line = _mm512_mask_loadu_epi8(line, _bzhi_u64(~0ull, present < 64 ? present : 64),
                                          data + offset);
        }
        _mm512_store_si512(block + offset, line);
    }
}
#else
constexpr auto pad_by_masking = pad_by_copying;
#endif

} // namespace

void Kernel::run_padded(char *c, const char *a, const char *b, int count,
                        const detail::LoopOptions &options) const noexcept {
    alignas(64) char c_block[max_block_bytes], a_block[max_block_bytes], b_block[max_block_bytes];
    static const auto pad = cpu::level() == cpu::Level::avx512 ? pad_by_masking : pad_by_copying;
    pad(a_block, multiple * a_size, a, count * a_size);
    pad(b_block, multiple * b_size, b, count * b_size);
    loop(c_block, a_block, b_block, multiple, {{1, 0}, {1, 0}, false, options.context});
    copy(c, c_block, count * c_size);
}

// The middle is whole blocks. If it is long, it starts on a line of `c`, since a store that spans
// two lines is slow and cannot be streamed.
void Kernel::run_ragged(char *c, const char *a, const char *b, int64_t count,
                        const detail::LoopOptions &options) const noexcept {
    const int64_t a_step = a_size * options.a.step, b_step = b_size * options.b.step;
    const int to_line = static_cast<int>(-reinterpret_cast<uintptr_t>(c) % detail::block_bytes);
    const bool aligns = (to_line & (c_size - 1)) == 0 && to_line < count * c_size &&
                        (options.streams || count * c_size > 16 * detail::block_bytes);
    const int64_t head = aligns ? to_line >> __builtin_ctz(c_size) : 0;
    const int64_t middle = (count - head) & -int64_t{multiple}, tail = count - head - middle;
    const bool streams = options.streams && aligns;
    const detail::LoopOptions cached = {
        {options.a.step, 0}, {options.b.step, 0}, false, options.context};

    // An end is cut from the first or the last block of the run.
    const auto run_end = [&](int64_t block, int64_t first, int64_t length) {
        alignas(64) char results[max_block_bytes];
        loop(results, a + block * a_step, b + block * b_step, multiple > 1 ? multiple : length,
             cached);
        copy(c + first * c_size, results + (first - block) * c_size,
             static_cast<int>(length * c_size));
    };
    if (head > 0) {
        run_end(0, 0, head);
    }
    loop(c + head * c_size, a + head * a_step, b + head * b_step, middle,
         streams == options.streams ? options : cached);
    if (tail > 0) {
        run_end(count - multiple, count - tail, tail);
    }
}

} // namespace ninetoothed::binary

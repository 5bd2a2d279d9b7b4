// Transposing a matrix in scratch, a square of vectors at a time.
#pragma once

#include "kernel.hpp"

namespace {

template <int W, int Half>
struct Interleave {
    static constexpr int at(int lane) { return Half * W / 2 + lane / 2 + lane % 2 * W; }
};

// Interleaving the upper half of the rows with the lower, log2(W) times over, transposes a square.
template <int W, int Round = 1, class V>
NINETOOTHED_INLINE void transpose_square(V (&rows)[W]) {
    if constexpr (Round < W) {
        V next[W];
        NINETOOTHED_UNROLL for (int i = 0; i < W / 2; ++i) {
            next[2 * i] = shuffle<Interleave<W, 0>>(rows[i], rows[i + W / 2], UpTo<W>{});
            next[2 * i + 1] = shuffle<Interleave<W, 1>>(rows[i], rows[i + W / 2], UpTo<W>{});
        }
        NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) rows[i] = next[i];
        transpose_square<W, 2 * Round>(rows);
    }
}

template <class T, int Rows, int Columns>
__attribute__((noinline)) void transpose(i64 source, i64 target) {
    constexpr int W =
        smaller(smaller(Rows, Columns), vector_bytes / (sizeof(T) < 4 ? 4 : sizeof(T)));
    for (i64 row = 0; row < Rows; row += W) {
        for (i64 column = 0; column < Columns; column += W) {
            Vector<T, W> square[W];
            NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) {
                square[i] = load<Vector<T, W>>(source + ((row + i) * Columns + column) * sizeof(T));
            }
            transpose_square<W>(square);
            NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) {
                store(target + ((column + i) * Rows + row) * sizeof(T), square[i]);
            }
        }
    }
}

} // namespace

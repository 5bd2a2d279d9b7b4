// Transposing a matrix in scratch, a square of vectors at a time.
#pragma once

#include "kernel.hpp"

namespace {

template <int W, int Half>
struct Interleave {
    static constexpr int at(int lane) { return Half * W / 2 + lane / 2 + lane % 2 * W; }
};

// In each four lanes, picks from two vectors in turn, `Width` lanes at a time.
template <int W, int Width, int Half>
struct Zip {
    static constexpr int at(int lane) {
        const int place = Width == 1 ? lane % 4 / 2 : lane % 2;
        return lane / 4 * 4 + 2 * Half + place + lane / Width % 2 * W;
    }
};

template <int Width, int Half, class V>
NINETOOTHED_INLINE V zip(V a, V b) {
    return shuffle<Zip<lanes<V>, Width, Half>>(a, b, UpTo<lanes<V>>{});
}

// Picks every other four lanes, of one vector and then of the other.
template <int Half>
struct EveryOtherFour {
    static constexpr int at(int lane) { return lane / 4 * 8 + 4 * Half + lane % 4; }
};

// Interleaving the upper half of the rows with the lower, log2(W) times over, transposes a square.
template <int W, int Round = 1, class V>
NINETOOTHED_INLINE void transpose_by_interleaving(V (&rows)[W]) {
    if constexpr (Round < W) {
        V next[W];
        NINETOOTHED_UNROLL for (int i = 0; i < W / 2; ++i) {
            next[2 * i] = shuffle<Interleave<W, 0>>(rows[i], rows[i + W / 2], UpTo<W>{});
            next[2 * i + 1] = shuffle<Interleave<W, 1>>(rows[i], rows[i + W / 2], UpTo<W>{});
        }
        NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) rows[i] = next[i];
        transpose_by_interleaving<W, 2 * Round>(rows);
    }
}

// x86 has one instruction for a shuffle within each four lanes, or of whole fours, but not for a
// mixture. So this transposes each small square of four, and then the square of those squares.
template <int W, class V>
NINETOOTHED_INLINE void transpose_by_fours(V (&rows)[W]) {
    NINETOOTHED_UNROLL for (int i = 0; i < W; i += 4) {
        const V a = zip<1, 0>(rows[i], rows[i + 1]), b = zip<1, 0>(rows[i + 2], rows[i + 3]);
        const V c = zip<1, 1>(rows[i], rows[i + 1]), d = zip<1, 1>(rows[i + 2], rows[i + 3]);
        rows[i] = zip<2, 0>(a, b), rows[i + 1] = zip<2, 1>(a, b);
        rows[i + 2] = zip<2, 0>(c, d), rows[i + 3] = zip<2, 1>(c, d);
    }
    NINETOOTHED_UNROLL for (int round = 0; round < W / 8; ++round) {
        V next[W];
        NINETOOTHED_UNROLL for (int i = 0; i < W / 2; ++i) {
            const int from = EveryOtherFour<0>::at(i);
            next[i] = shuffle<EveryOtherFour<0>>(rows[from], rows[from + 4], UpTo<W>{});
            next[i + W / 2] = shuffle<EveryOtherFour<1>>(rows[from], rows[from + 4], UpTo<W>{});
        }
        NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) rows[i] = next[i];
    }
}

template <int W, class V>
NINETOOTHED_INLINE void transpose_square(V (&rows)[W]) {
    if constexpr (width<V> == 4 && W > 4) {
        transpose_by_fours(rows);
    } else {
        transpose_by_interleaving(rows);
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

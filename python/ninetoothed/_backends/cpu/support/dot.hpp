// Products of matrices in scratch, with a tile of the result held in registers.
#pragma once

#include "kernel.hpp"

#define NINETOOTHED_UNROLL _Pragma("GCC unroll 16")

namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tile_vectors = 4; // With 6 rows, 24 of the 32 registers.
#else
constexpr int tile_vectors = 2; // With 6 rows, 12 of the 16.
#endif
constexpr int tile_rows = 6;

constexpr int smaller(int a, int b) {
    return a < b ? a : b;
}

// `Rows` by `Vectors` vectors of c. Element (m, k) of a is at m * RowStep + k * DepthStep.
template <class T, int W, int Rows, int Vectors, int N, int K, int RowStep, int DepthStep,
          bool Adds>
NINETOOTHED_INLINE void dot_tile(const T *a, const T *b, T *c) {
    using V = Vector<T, W>;
    V totals[Rows][Vectors];
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
            totals[m][n] = Adds ? load<V>(i64(c + m * N + n * W)) : V{};
        }
    }
    for (int k = 0; k < K; ++k, a += DepthStep, b += N) {
        V row[Vectors];
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) row[n] = load<V>(i64(b + n * W));
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
            const V factor = splat<T, W>(a[m * RowStep]);
            NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) totals[m][n] += factor * row[n];
        }
    }
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n)
            store(i64(c + m * N + n * W), totals[m][n]);
    }
}

// c = a @ b, or c += a @ b, for each of a batch. All are dense and row-major, but a may be
// column-major. Meanwhile, the next tiles of the streams are fetched.
template <class T, int Batch, int M, int N, int K, bool IsColumnMajor, bool Adds, class... Streams>
__attribute__((noinline)) void dot(i64 a_address, i64 b_address, i64 c_address,
                                   Streams &...streams) {
    constexpr int W = smaller(N, vector_bytes / sizeof(T)), vectors = smaller(N / W, tile_vectors);
    constexpr int row_step = IsColumnMajor ? 1 : K, depth_step = IsColumnMajor ? M : 1;
    // A power of two is some tiles of 6 rows, and at most two of 4.
    constexpr int short_rows = smaller(M, 4),
                  tall_end = M < 16 ? 0 : M - (M % tile_rows == 4 ? 4 : 8);
    const T *a = reinterpret_cast<const T *>(a_address),
            *b = reinterpret_cast<const T *>(b_address);
    T *c = reinterpret_cast<T *>(c_address);
    [[maybe_unused]] u32 tiles =
        Batch * N / (vectors * W) * (tall_end / tile_rows + (M - tall_end) / short_rows);
    for (int i = 0; i < Batch; ++i, a += M * K, b += K * N, c += M * N) {
        for (int n = 0; n < N; n += vectors * W) {
            if constexpr (tall_end > 0) {
                for (int m = 0; m < tall_end; m += tile_rows, --tiles) {
                    (prefetch_part(streams, tiles), ...);
                    dot_tile<T, W, tile_rows, vectors, N, K, row_step, depth_step, Adds>(
                        a + m * row_step, b + n, c + m * N + n);
                }
            }
            _Pragma("GCC unroll 1") for (int m = tall_end; m < M; m += short_rows, --tiles) {
                (prefetch_part(streams, tiles), ...);
                dot_tile<T, W, short_rows, vectors, N, K, row_step, depth_step, Adds>(
                    a + m * row_step, b + n, c + m * N + n);
            }
        }
    }
}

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
    constexpr int W = smaller(smaller(Rows, Columns), vector_bytes / sizeof(T));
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

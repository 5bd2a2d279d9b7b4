// Products of matrices in scratch, with a tile of the result held in registers.
#pragma once

#include "kernel.hpp"

namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int tile_vectors = 4; // With 6 rows, 24 of the 32 registers.
#else
constexpr int tile_vectors = 2; // With 6 rows, 12 of the 16.
#endif
constexpr int tile_rows = 6;

// `Rows` by `Vectors` vectors of c. Element (m, k) of a is at m * RowStep + k * DepthStep.
template <class T, int W, int Rows, int Vectors, int N, int K, int RowStep, int DepthStep,
          bool Adds>
NINETOOTHED_INLINE void dot_tile(const T *a, const T *b, T *c) {
    using V = Vector<T, W>;
    // c is added last. A loop over tiles then sums in two levels, and loses far fewer bits than if
    // each small product were added to the large total.
    V totals[Rows][Vectors];
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) totals[m][n] = V{};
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
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
            const i64 address = i64(c + m * N + n * W);
            store(address, Adds ? load<V>(address) + totals[m][n] : totals[m][n]);
        }
    }
}

template <class T, int Count, class F>
NINETOOTHED_INLINE bool any_element(const T *elements, F predicate) {
    constexpr int W = smaller(Count, vector_bytes / sizeof(T));
    decltype(predicate(Vector<T, W>{})) found{};
    for (int i = 0; i < Count; i += W) {
        found |= predicate(load<Vector<T, W>>(i64(elements + i)));
    }
    return any_lane(found);
}

// A tile that hangs over the edge of a matrix ends in rows of zeros, and with a single row nearly
// all of it does. They add nothing, unless they meet an infinity or a NaN.
template <class T, int M, int N, int K>
NINETOOTHED_INLINE int rows_that_count(const T *a, const T *b) {
    int rows = M;
    while (rows > 1 && !any_element<T, K>(a + (rows - 1) * K, [](auto x) { return x != 0; })) {
        --rows;
    }
    return M - rows < 8 || any_element<T, K * N>(b, [](auto x) { return x * 0 != 0; }) ? M : rows;
}

// c = a @ b, or c += a @ b, for each of a batch. All are dense and row-major, but a may be
// column-major. Meanwhile, the next tiles of the streams are fetched.
template <class T, int Batch, int M, int N, int K, bool IsColumnMajor, bool Adds, class... Streams>
__attribute__((noinline)) void dot(i64 a_address, i64 b_address, i64 c_address,
                                   Streams &...streams) {
    constexpr int W = smaller(N, vector_bytes / sizeof(T)), vectors = smaller(N / W, tile_vectors);
    constexpr int row_step = IsColumnMajor ? 1 : K, depth_step = IsColumnMajor ? M : 1;
    // A power of two is some tiles of 6 rows, and at most two of 4.
    constexpr int short_rows = smaller(M, 4);
    constexpr int tall_end = M < 16 ? 0 : M - (M % tile_rows == 4 ? 4 : 8);
    const T *a = reinterpret_cast<const T *>(a_address);
    const T *b = reinterpret_cast<const T *>(b_address);
    T *c = reinterpret_cast<T *>(c_address);
    for (int i = 0; i < Batch; ++i, a += M * K, b += K * N, c += M * N) {
        const int rows = IsColumnMajor || M < 16 ? M : rows_that_count<T, M, N, K>(a, b);
        if (!Adds && rows < M) {
            __builtin_memset(c + rows * N, 0, (M - rows) * N * sizeof(T));
        }
        [[maybe_unused]] int tiles = N / (vectors * W) * ((rows + tile_rows - 1) / tile_rows);
        for (int n = 0; n < N; n += vectors * W) {
            for (int m = 0; m < rows;) {
                (prefetch_part(streams, tiles > 1 ? tiles : 1), ...);
                --tiles;
                const T *left = a + m * row_step;
                if (m < tall_end && rows - m > short_rows) {
                    dot_tile<T, W, tile_rows, vectors, N, K, row_step, depth_step, Adds>(
                        left, b + n, c + m * N + n);
                    m += tile_rows;
                } else {
                    dot_tile<T, W, short_rows, vectors, N, K, row_step, depth_step, Adds>(
                        left, b + n, c + m * N + n);
                    m += short_rows;
                }
            }
        }
    }
}

} // namespace

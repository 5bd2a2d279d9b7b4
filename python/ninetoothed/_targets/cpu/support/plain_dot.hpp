// `dot` without the optimiser, against which the real one is tested.
#pragma once

#include "kernel.hpp"

namespace {

// c += a @ b, for each of a batch. All are dense and row-major.
template <class T, int Batch, int M, int N, int K>
__attribute__((noinline)) void plain_dot(i64 a_address, i64 b_address, i64 c_address) {
    const T *a = reinterpret_cast<const T *>(a_address);
    const T *b = reinterpret_cast<const T *>(b_address);
    T *c = reinterpret_cast<T *>(c_address);
    for (i64 row = 0; row < Batch * M; ++row) {
        for (i64 n = 0; n < N; ++n) {
            T total = 0;
            for (i64 k = 0; k < K; ++k) {
                total += a[row * K + k] * b[(row / M * K + k) * N + n];
            }
            c[row * N + n] += total;
        }
    }
}

} // namespace

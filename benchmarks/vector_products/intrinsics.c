// The baseline: each product in plain intrinsics, a row at a time, for AVX-512 or AVX2.
// `k` is a multiple of 64.
#include <immintrin.h>
#include <stdint.h>

#if defined(__AVX512F__)
#define LANES 16
#define CALL(name) _mm512_##name
typedef __m512 Floats;
typedef __m512i Integers;
#define BYTES(at) _mm_loadu_si128((const __m128i *)(at))
#define HALVES(at) _mm256_loadu_si256((const __m256i *)(at))
#else
#define LANES 8
#define CALL(name) _mm256_##name
typedef __m256 Floats;
typedef __m256i Integers;
#define BYTES(at) _mm_loadl_epi64((const __m128i *)(at))
#define HALVES(at) _mm_loadu_si128((const __m128i *)(at))
#endif

#define LOAD CALL(loadu_ps)
#define ADD_PRODUCT(total, a, b) total = CALL(fmadd_ps)(a, b, total)
#define BFLOAT16(at) (Floats) CALL(slli_epi32)(CALL(cvtepu16_epi32)(HALVES(at)), 16)
#define INT8(bytes) CALL(cvtepi32_ps)(CALL(cvtepi8_epi32)(bytes))

#define PRODUCT(name, Weight, statement)                                                           \
    void name(const float *x, const Weight *w, const float *scales, float *y, long n, long k) {    \
        _Pragma("omp parallel for") for (long row = 0; row < n; ++row) {                           \
            Floats totals[4] = {0};                                                                \
            statement;                                                                             \
        }                                                                                          \
    }
#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < (count); ++i)

static inline float sum(const Floats totals[4]) {
    const Floats total = (totals[0] + totals[1]) + (totals[2] + totals[3]);
#if defined(__AVX512F__)
    return _mm512_reduce_add_ps(total);
#else
    __m128 half = _mm256_castps256_ps128(total) + _mm256_extractf128_ps(total, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#endif
}

PRODUCT(bfloat16, uint16_t, {
    for (long j = 0; j < k; j += 4 * LANES) {
        UNROLLED(i, 4) {
            const long at = j + i * LANES;
            ADD_PRODUCT(totals[i], BFLOAT16(w + row * k + at), LOAD(x + at));
        }
    }
    y[row] = sum(totals) * scales[row];
})

PRODUCT(int8, int8_t, {
    for (long j = 0; j < k; j += 4 * LANES) {
        UNROLLED(i, 4) {
            const long at = j + i * LANES;
            ADD_PRODUCT(totals[i], INT8(BYTES(w + row * k + at)), LOAD(x + at));
        }
    }
    y[row] = sum(totals) * scales[row];
})

// A scale for each 32 weights.
PRODUCT(int8_groups, int8_t, {
    for (long j = 0; j < k; j += 64) {
        UNROLLED(group, 2) {
            Floats part = {0};
            UNROLLED(i, 32 / LANES) {
                const long at = j + 32 * group + i * LANES;
                ADD_PRODUCT(part, INT8(BYTES(w + row * k + at)), LOAD(x + at));
            }
            totals[group] += part * scales[(row * k + j) / 32 + group];
        }
    }
    y[row] = sum(totals);
})

// Byte j holds weights j and j + k / 2.
PRODUCT(int4_halves, uint8_t, {
    for (long j = 0; j < k / 2; j += 2 * LANES) {
        UNROLLED(i, 2) {
            const long at = j + i * LANES;
            const Integers bytes = CALL(cvtepu8_epi32)(BYTES(w + row * (k / 2) + at));
            const Integers eight = CALL(set1_epi32)(8);
            const Integers low = CALL(sub_epi32)(bytes & CALL(set1_epi32)(15), eight);
            const Integers high = CALL(sub_epi32)(CALL(srli_epi32)(bytes, 4), eight);
            ADD_PRODUCT(totals[i], CALL(cvtepi32_ps)(low), LOAD(x + at));
            ADD_PRODUCT(totals[2 + i], CALL(cvtepi32_ps)(high), LOAD(x + k / 2 + at));
        }
    }
    y[row] = sum(totals) * scales[row];
})

// Byte j holds weights 2j and 2j + 1, and there is a scale for each 32.
PRODUCT(int4_pairs, uint8_t, {
    for (long j = 0; j < k; j += 64) {
        UNROLLED(group, 2) {
            const long at = j + 32 * group;
            const __m128i bytes = _mm_loadu_si128((const __m128i *)(w + (row * k + at) / 2));
            const __m128i mask = _mm_set1_epi8(15);
            const __m128i eight = _mm_set1_epi8(8);
            const __m128i low = _mm_sub_epi8(bytes & mask, eight);
            const __m128i high = _mm_sub_epi8(_mm_srli_epi16(bytes, 4) & mask, eight);
            Floats part = {0};
            UNROLLED(i, 32 / LANES) {
                const __m128i codes =
                    i * LANES < 16 ? _mm_unpacklo_epi8(low, high) : _mm_unpackhi_epi8(low, high);
                const Floats values = INT8(i * LANES % 16 ? _mm_srli_si128(codes, 8) : codes);
                ADD_PRODUCT(part, values, LOAD(x + at + i * LANES));
            }
            totals[group] += part * scales[(row * k + at) / 32];
        }
    }
    y[row] = sum(totals);
})

// The inner loop of every binary operator, ours or a user's. Include <ninetoothed/binary.hpp>
// rather than this file.
//
// A loop runs over blocks of a fixed length, which compilers vectorise even at -O2, with no checks
// and no remainder. It is inlined into one function for each instruction set. Only those functions
// carry a `target`, so the linker can never pick an AVX copy of anything that they share.
#pragma once

#include <ninetoothed/detail/binary_abi.hpp>
#include <ninetoothed/detail/elements.hpp>

#ifdef __x86_64__
#include <immintrin.h>

#define NINETOOTHED_TARGET_AVX2 gnu::target("avx2,fma,f16c,bmi,bmi2")
#ifdef __clang__
#define NINETOOTHED_TARGET_AVX512                                                                  \
    gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi,bmi2"),                           \
        clang::min_vector_width(512)
#else
#define NINETOOTHED_TARGET_AVX512                                                                  \
    gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi,bmi2,prefer-vector-width=512")
#endif
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

// No element depends on another. Unrolling is held back, lest it come before vectorising.
#ifdef __clang__
#define NINETOOTHED_VECTORIZE _Pragma("clang loop vectorize(assume_safety) unroll(disable)")
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define NINETOOTHED_VECTORIZE _Pragma("GCC ivdep") _Pragma("GCC unroll 4")
#endif

namespace ninetoothed::detail {

// Each instruction set is a struct. If it has `float16_lanes`, `widen` makes one vector of floats.
// `narrow` takes two, and stores one whole vector: `stream` would have to wait to load two halves.
#ifdef __aarch64__
// Every AArch64 processor has NEON.
struct Baseline {
    static constexpr int vector_bytes = 16, float16_lanes = 4;
    static constexpr bool has_fma = true;

    static void stream(void *to, const void *from) { std::memcpy(to, from, vector_bytes); }
    static void widen(float *to, const void *from) {
        vst1q_f32(to,
                  vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(static_cast<const uint8_t *>(from)))));
    }
    static void narrow(void *to, const float *from) {
        const auto halves = vcvt_high_f16_f32(vcvt_f16_f32(vld1q_f32(from)), vld1q_f32(from + 4));
        vst1q_u8(static_cast<uint8_t *>(to), vreinterpretq_u8_f16(halves));
    }
};
#else
struct Baseline {
    static constexpr int vector_bytes = 16, float16_lanes = 0;
#ifdef __FP_FAST_FMA
    static constexpr bool has_fma = true;
#else
    static constexpr bool has_fma = false;
#endif

    static void stream(void *to, const void *from) {
#ifdef __x86_64__
        _mm_stream_si128(static_cast<__m128i *>(to), *static_cast<const __m128i *>(from));
#else
        std::memcpy(to, from, vector_bytes);
#endif
    }
};
#endif

#ifdef __x86_64__
struct Avx2 {
    static constexpr int vector_bytes = 32, float16_lanes = 8;
    static constexpr bool has_fma = true;

    [[NINETOOTHED_TARGET_AVX2]] static void stream(void *to, const void *from) {
        _mm256_stream_si256(static_cast<__m256i *>(to), *static_cast<const __m256i *>(from));
    }
    [[NINETOOTHED_TARGET_AVX2]] static void widen(float *to, const void *from) {
        _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i *>(from))));
    }
    [[NINETOOTHED_TARGET_AVX2]] static void narrow(void *to, const float *from) {
        const __m128i low = _mm256_cvtps_ph(_mm256_loadu_ps(from), _MM_FROUND_TO_NEAREST_INT);
        const __m128i high = _mm256_cvtps_ph(_mm256_loadu_ps(from + 8), _MM_FROUND_TO_NEAREST_INT);
        _mm256_storeu_si256(static_cast<__m256i *>(to), _mm256_set_m128i(high, low));
    }
};

// The masks select every lane. Without one, GCC 12 warns about its own header.
struct Avx512 {
    static constexpr int vector_bytes = 64, float16_lanes = 16;
    static constexpr bool has_fma = true;

    [[NINETOOTHED_TARGET_AVX512]] static void stream(void *to, const void *from) {
        _mm512_stream_si512(static_cast<__m512i *>(to), *static_cast<const __m512i *>(from));
    }
    [[NINETOOTHED_TARGET_AVX512]] static void widen(float *to, const void *from) {
        const __m256i halves = _mm256_loadu_si256(static_cast<const __m256i *>(from));
        _mm512_storeu_ps(to, _mm512_maskz_cvtph_ps(0xffff, halves));
    }
    [[NINETOOTHED_TARGET_AVX512]] static void narrow(void *to, const float *from) {
        constexpr int nearest = _MM_FROUND_TO_NEAREST_INT;
        const __m256i low = _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from), nearest);
        const __m256i high = _mm512_maskz_cvtps_ph(0xffff, _mm512_loadu_ps(from + 16), nearest);
        _mm512_storeu_si512(to,
                            _mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(low), high, 1));
    }
};
#endif

// An operand that is a `StoredType` in memory and a `ValueType` to the operator.
template <typename StoredType, typename ValueType = StoredType>
struct Operand {
    using Stored = StoredType;
    using Value = ValueType;
    static constexpr int size = sizeof(Stored);
    static constexpr int dtype = data_type_of<Stored>();
};

template <typename T>
using Widened = Operand<T, std::conditional_t<is_half<T>, float, T>>;

// Compilers do not find the instructions for float16, so such a block is converted through an
// array.
template <typename Isa, typename Kind>
constexpr bool is_staged = Isa::float16_lanes != 0 && std::is_same_v<Kind, Widened<float16>>;

// `c[i] = function(a[i], b[i])`, for operands of the kinds C, A and B.
template <typename C, typename A, typename B>
struct Block {
    static constexpr int c_size = C::size, a_size = A::size, b_size = B::size;
    static constexpr int c_dtype = C::dtype, a_dtype = A::dtype, b_dtype = B::dtype;
    static constexpr int input_size = a_size < b_size ? a_size : b_size;
    static constexpr int length = block_bytes / (c_size < input_size ? c_size : input_size);

    template <typename Isa, int Length = length, typename Function>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b,
                                       const Function &function) {
        float c_floats[Length], a_floats[Length], b_floats[Length];
        widen<Isa, A, Length>(a_floats, a);
        widen<Isa, B, Length>(b_floats, b);
        NINETOOTHED_VECTORIZE
        for (int index = 0; index < Length; ++index) {
            const auto value = static_cast<typename C::Value>(
                function(read<Isa, A>(a, a_floats, index), read<Isa, B>(b, b_floats, index)));
            if constexpr (is_staged<Isa, C>) {
                c_floats[index] = value;
            } else {
                store<typename C::Stored>(c + index * c_size, value);
            }
        }
        if constexpr (is_staged<Isa, C>) {
#pragma GCC unroll 8
            for (int index = 0; index < Length; index += 2 * Isa::float16_lanes) {
                Isa::narrow(c + index * c_size, c_floats + index);
            }
        }
    }

private:
    template <typename Isa, typename Kind, int Length>
    NINETOOTHED_INLINE static void widen([[maybe_unused]] float *floats,
                                         [[maybe_unused]] const char *data) {
        if constexpr (is_staged<Isa, Kind>) {
#pragma GCC unroll 8
            for (int index = 0; index < Length; index += Isa::float16_lanes) {
                Isa::widen(floats + index, data + index * Kind::size);
            }
        }
    }

    template <typename Isa, typename Kind>
    NINETOOTHED_INLINE static typename Kind::Value read([[maybe_unused]] const char *data,
                                                        [[maybe_unused]] float *floats, int index) {
        if constexpr (is_staged<Isa, Kind>) {
            return floats[index];
        } else {
            return load<typename Kind::Stored>(data + index * Kind::size);
        }
    }
};

// The address is an integer, since it may lie outside any array.
template <int Bytes>
NINETOOTHED_INLINE void prefetch(const char *data, int64_t lookahead) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(data) + static_cast<uintptr_t>(lookahead);
#pragma GCC unroll 8
    for (uintptr_t offset = 0; offset < Bytes; offset += 64) {
        __builtin_prefetch(reinterpret_cast<const void *>(address + offset));
    }
}

// Runs the whole blocks among `count` elements, and moves the pointers past them.
template <typename Isa, typename Blocks, typename Function>
NINETOOTHED_INLINE void run_blocks(char *&c, const char *&a, const char *&b, int64_t count,
                                   const LoopOptions &options, const Function &function) {
    constexpr int a_bytes = Blocks::length * Blocks::a_size;
    constexpr int b_bytes = Blocks::length * Blocks::b_size;
    constexpr int c_bytes = Blocks::length * Blocks::c_size;
    const LoopInput a_input = options.a, b_input = options.b;
    const bool streams = options.streams;
    alignas(block_bytes) char staged[c_bytes];
    for (; count >= Blocks::length; count -= Blocks::length) {
        if ((a_input.lookahead | b_input.lookahead) != 0) {
            prefetch<a_bytes>(a, a_input.lookahead);
            prefetch<b_bytes>(b, b_input.lookahead);
        }
        Blocks::template run<Isa>(streams ? staged : c, a, b, function);
        if (streams) {
#pragma GCC unroll 4
            for (int offset = 0; offset < c_bytes; offset += Isa::vector_bytes) {
                Isa::stream(c + offset, staged + offset);
            }
        }
        c += c_bytes;
        a += a_input.step * a_bytes;
        b += b_input.step * b_bytes;
    }
}

// One function for each level, made from `Body::run<Isa>`.
template <typename Body, typename Function = Loop>
struct Levels;

template <typename Body, typename... Parameters>
struct Levels<Body, void (*)(Parameters...)> {
    [[gnu::flatten]] static void baseline(Parameters... arguments) {
        Body::template run<Baseline>(arguments...);
    }

#ifdef __x86_64__
    [[gnu::flatten, NINETOOTHED_TARGET_AVX2]] static void avx2(Parameters... arguments) {
        Body::template run<Avx2>(arguments...);
    }

    [[gnu::flatten, NINETOOTHED_TARGET_AVX512]] static void avx512(Parameters... arguments) {
        Body::template run<Avx512>(arguments...);
    }
#else
    static constexpr auto avx2 = baseline, avx512 = baseline;
#endif

    static auto at(int level) { return level == 0 ? baseline : level == 1 ? avx2 : avx512; }
};

} // namespace ninetoothed::detail

#ifdef __clang__
#pragma clang diagnostic pop
#endif

// The operands of a matrix product, and the arithmetic on them.
//
// The two operands are described alike. A *line* is a row of the left one or a column of the right
// one, and the *depth* runs along the lines. A *word* is what one lane of a multiply-add takes from
// a line: one wide element, or a group of narrow ones.
#pragma once

#include "formats.hpp"
#include "memory.hpp"

namespace {

constexpr i64 at_most(i64 a, i64 b) {
    return a < b ? a : b;
}

constexpr i64 parts_of(i64 whole, i64 part) {
    return (whole + part - 1) / part;
}

// How elements lie in memory.
template <class T>
struct Plain {
    using Stored = T;
    template <class To, class V>
    static NINETOOTHED_INLINE auto widen(V x) {
        return convert<To>(x);
    }
};

struct Bfloat16 {
    using Stored = i16;
    template <class To, class V>
    static NINETOOTHED_INLINE auto widen(V x) {
        return widen_bf16(x);
    }
};

struct Float16 {
    using Stored = i16;
    template <class To, class V>
    static NINETOOTHED_INLINE auto widen(V x) {
        return widen_f16(x);
    }
};

// The corner of a block that may hold other than zeros. The rest is never read.
// If `IsAlong`, each line is contiguous. Otherwise the lines lie side by side.
template <class Format_, bool IsAlong>
struct Operand {
    using Format = Format_;
    using Stored = typename Format::Stored;
    static constexpr bool is_along = IsAlong;
    static constexpr i64 size = sizeof(Stored);

    i64 address, pitch, lines, depth;

    // It is so many contiguous stretches, each `pitch` bytes after the last, of so many elements.
    i64 stretches() const { return IsAlong ? lines : depth; }
    i64 length() const { return IsAlong ? depth : lines; }

    i64 at(i64 line, i64 k) const {
        return address + (IsAlong ? line * pitch + k * size : k * pitch + line * size);
    }

    Operand part(i64 line, i64 most_lines, i64 k, i64 most_depth) const {
        return {at(line, k), pitch, at_most(lines - line, most_lines),
                at_most(depth - k, most_depth)};
    }
};

// The corner of the result that anything will look at. The rest may be left as it is, or spoilt.
struct Result {
    i64 address, rows, columns;
};

// The kinds of arithmetic. `multiply_add` takes vectors of words.
template <class T>
struct Widening {
    using Total = T;
    using Word = T;
    static constexpr int group = 1;
    static constexpr int right_offset = 0;

    template <class V>
    static NINETOOTHED_INLINE void multiply_add(V &total, V a, V b) {
        total += a * b;
    }
};

// An instruction whose words each hold a group of narrow elements.
template <class Total_, int Group, int RightOffset = 0>
struct Grouped {
    using Total = Total_;
    using Word = i32;
    static constexpr int group = Group;
    static constexpr int right_offset = RightOffset;
};

// For two operands that were both given to `dot` in this format.
template <class Total, class Format>
struct Narrow : Widening<Total> {};

#if defined(__AVX512BF16__) || defined(__ARM_FEATURE_BF16_VECTOR_ARITHMETIC)
template <>
struct Narrow<f32, Bfloat16> : Grouped<f32, 2> {
    template <class V, class Words>
    static NINETOOTHED_INLINE void multiply_add(V &total, Words a, Words b) {
#if defined(__aarch64__)
        __asm__("bfdot %0.4s, %1.8h, %2.8h" : "+w"(total) : "w"(a), "w"(b));
#elif defined(__clang__)
        NINETOOTHED_X86("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
#else
        // Around assembly, GCC may keep the totals of a loop on the stack.
#if __GNUC__ >= 13
        typedef __bf16 Halves __attribute__((vector_size(64)));
#else
        using Halves = Vector<i16, 32>;
#endif
        total = __builtin_ia32_dpbf16ps_v16sf(total, Halves(a), Halves(b));
#endif
    }
};
#endif

#if defined(__AVX512VNNI__)
// The instruction takes one operand as unsigned, so 128 is added to each of its elements.
template <>
struct Narrow<i32, Plain<i8>> : Grouped<i32, 4, 128> {
    template <class V>
    static NINETOOTHED_INLINE void multiply_add(V &total, V a, V b) {
        b ^= i32(0x80808080);
#if defined(__clang__)
        NINETOOTHED_X86("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(b), "v"(a));
#else
        total = __builtin_ia32_vpdpbusd_v16si(total, b, a);
#endif
    }
};
#elif defined(__x86_64__)
// Pairs of 16 bits. The instruction for bytes is no faster, and its sums saturate.
template <>
struct Narrow<i32, Plain<i8>> : Grouped<i32, 2> {
    template <class V>
    static NINETOOTHED_INLINE void multiply_add(V &total, V a, V b) {
#if defined(__AVX2__)
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+v"(total), "=&v"(a)
                : "v"(a), "v"(b));
#else
        __asm__("pmaddwd %1, %0" : "+x"(a) : "x"(b));
        total += a;
#endif
    }
};
#elif defined(__ARM_FEATURE_DOTPROD)
template <>
struct Narrow<i32, Plain<i8>> : Grouped<i32, 4> {
    template <class V>
    static NINETOOTHED_INLINE void multiply_add(V &total, V a, V b) {
        __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(a), "w"(b));
    }
};
#endif

template <class Math>
constexpr int word_bytes = sizeof(typename Math::Word);
template <class Math>
constexpr int word_lanes = vector_bytes / word_bytes<Math>;
template <class Math>
using Words = Vector<typename Math::Word, word_lanes<Math>>;
template <class Math>
using Totals = Vector<typename Math::Total, word_lanes<Math>>;

// Whether a line's words are in memory as they are.
template <class Math, class O>
constexpr bool holds_words =
    Math::group > 1 ? O::is_along && O::size * Math::group == word_bytes<Math>
                    : __is_same(typename O::Format, Plain<typename Math::Word>);

// Elements as wide as they are in a word that holds a group.
template <class Math, class V>
NINETOOTHED_INLINE auto as_in_word(V x) {
    using Wide = Like<typename Integers<word_bytes<Math> / Math::group>::Signed, V>;
    if constexpr (has_avx2 && sizeof(Wide) > sizeof(V) && sizeof(V) >= 16) {
        Wide wide;
        NINETOOTHED_INSTRUCTION("vpmovsxbw", wide, x);
        return wide;
    } else {
        return convert<Element<Wide>>(x);
    }
}

// The words of `count` elements of one line, and then zeros.
template <class Math, class Format>
NINETOOTHED_INLINE Words<Math> words_along(i64 address, i64 count) {
    const auto x =
        load_contiguous<typename Format::Stored, word_lanes<Math> * Math::group>(address, count);
    if constexpr (Math::group == 1) {
        return Format::template widen<typename Math::Word>(x);
    } else {
        return __builtin_bit_cast(Words<Math>, as_in_word<Math>(x));
    }
}

// One word from each of `count` lines that lie side by side, and have `depth` elements left.
template <class Math, class Format>
NINETOOTHED_INLINE Words<Math> words_across(i64 address, i64 pitch, i64 count = word_lanes<Math>,
                                            i64 depth = Math::group) {
    using Stored = typename Format::Stored;
    if constexpr (Math::group == 1) {
        return words_along<Math, Format>(address, count);
    } else {
        Like<u32, Words<Math>> words{};
        NINETOOTHED_UNROLL for (int k = 0; k < Math::group; ++k) {
            if (k < depth) {
                const auto x = as_in_word<Math>(
                    load_contiguous<Stored, word_lanes<Math>>(address + k * pitch, count));
                words |= convert_unsigned<u32>(x) << k * 32 / Math::group;
            }
        }
        return bitcast<i32>(words);
    }
}

// A vector of words from an operand's `stretch`, from word `first` on. Of lines that lie side by
// side, it takes a group of stretches. The vector must be wholly inside the operand.
template <class Math, class O>
NINETOOTHED_INLINE Words<Math> inner_words(const O &x, i64 stretch, i64 first) {
    using Format = typename O::Format;
    if constexpr (O::is_along) {
        return words_along<Math, Format>(x.at(stretch, first * Math::group),
                                         word_lanes<Math> * Math::group);
    } else {
        return words_across<Math, Format>(x.at(first, stretch * Math::group), x.pitch);
    }
}

// The same anywhere, with zeros outside the operand.
template <class Math, class O>
__attribute__((noinline)) Words<Math> edge_words(const O &x, i64 stretch, i64 first) {
    using Format = typename O::Format;
    const i64 line = O::is_along ? stretch : first;
    const i64 k = (O::is_along ? first : stretch) * Math::group;
    if (line >= x.lines || k >= x.depth) {
        return Words<Math>{};
    }
    if constexpr (O::is_along) {
        return words_along<Math, Format>(x.at(line, k),
                                         at_most(x.depth - k, word_lanes<Math> * Math::group));
    } else {
        return words_across<Math, Format>(x.at(line, k), x.pitch,
                                          at_most(x.lines - line, word_lanes<Math>), x.depth - k);
    }
}

} // namespace

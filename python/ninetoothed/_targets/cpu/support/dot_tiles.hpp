// A product as a sum of outer products: each lane of a register holds an element of the result.
#pragma once

#include "dot_operands.hpp"
#include "transpose.hpp"

namespace {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr bool has_32_registers = true;
#else
constexpr bool has_32_registers = false;
#endif

// A tile takes 24 of 32 registers, or 12 of 16.
constexpr int tall_rows = 6, short_rows = 4, widest_tile = has_32_registers ? 4 : 2;

// The right operand is copied a panel at a time, and the left one, if need be, a strip at a time.
// `_WORKSPACE_WORDS` in lowering/products.py has room for one of each.
constexpr int panel_lines = 64, panel_words = 256;
constexpr int strip_lines = 48, strip_pitch = panel_words + 16;

// Copies an operand as words: line after line if `ToAlong`, and otherwise side by side. It fills up
// with zeros to `lines` lines, and to whole vectors.
template <class Math, bool ToAlong, class O>
__attribute__((noinline)) void pack(const O source, i64 lines, i64 target, i64 pitch) {
    constexpr int W = word_lanes<Math>, size = word_bytes<Math>;
    const i64 words = parts_of(source.depth, Math::group), whole_words = source.depth / Math::group;
    const i64 stretches = O::is_along ? lines : words, length = O::is_along ? words : lines;
    const i64 whole_stretches = O::is_along ? source.lines : whole_words;
    const i64 whole_length = O::is_along ? whole_words : source.lines;
    const O edge = source; // Unlike `source`, this one cannot stay in registers.
    if constexpr (ToAlong == O::is_along) {
        for (i64 stretch = 0; stretch < stretches; ++stretch, target += pitch) {
            const i64 whole = stretch < whole_stretches ? whole_length : 0;
            i64 first = 0;
            for (; first + W <= whole; first += W) {
                store(target + first * size, inner_words<Math>(source, stretch, first));
            }
            for (; first < length; first += W) {
                store(target + first * size, edge_words<Math>(edge, stretch, first));
            }
        }
    } else {
        for (i64 stretch = 0; stretch < stretches; stretch += W) {
            for (i64 first = 0; first < length; first += W) {
                Words<Math> square[W];
                if (stretch + W <= whole_stretches && first + W <= whole_length) {
                    NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) {
                        square[i] = inner_words<Math>(source, stretch + i, first);
                    }
                } else {
                    Words<Math> ragged[W];
                    for (int i = 0; i < W; ++i) {
                        ragged[i] = edge_words<Math>(edge, stretch + i, first);
                    }
                    NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) square[i] = ragged[i];
                }
                transpose_square<W>(square);
                NINETOOTHED_UNROLL for (int i = 0; i < W; ++i) {
                    store(target + (first + i) * pitch + stretch * size, square[i]);
                }
            }
        }
    }
}

// Rows of words.
struct Strip {
    i64 address, pitch, rows;

    Strip from(i64 row) const { return {address + row * pitch, pitch, rows - row}; }
};

// Part of the left operand as words: where it is if they can be read there, or else in `room`.
template <class Math, class Left>
NINETOOTHED_INLINE Strip strip_of(const Left &a, i64 room) {
    if (Left::is_along && holds_words<Math, Left> && a.depth % Math::group == 0) {
        return {a.address, a.pitch, a.lines};
    }
    pack<Math, true>(a, a.lines, room, strip_pitch * word_bytes<Math>);
    return {room, strip_pitch * word_bytes<Math>, a.lines};
}

// What a tile fetches as it goes, for later tiles.
struct Sweeps {
    Sweep left, right;
};

// Up to `Rows` rows by `Vectors` vectors of c, whose rows have `N` elements. The lines of b lie
// side by side, and `Pairing` reads their words.
template <class Math, int N, int Rows, int Vectors, class Pairing, class Format>
__attribute__((noinline)) void multiply_tile(const Strip &a, i64 b, i64 b_pitch, i64 words, i64 c,
                                             bool adds, Sweeps &sweeps) {
    using Word = typename Math::Word;
    using Total = typename Math::Total;
    constexpr int W = word_lanes<Math>;
    i64 rows[Rows];
    Totals<Math> totals[Rows][Vectors];
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        rows[m] = a.address + at_most(m, a.rows - 1) * a.pitch;
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) totals[m][n] = Totals<Math>{};
    }
    for (i64 k = 0; k < words;) {
        advance(sweeps.left);
        advance(sweeps.right);
        const i64 end = at_most(k + sweep_interval, words);
        do {
            Words<Math> right[Vectors];
            NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
                const i64 address = b + n * W * sizeof(typename Format::Stored);
                right[n] = words_across<Pairing, Format>(address, b_pitch);
            }
            NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
                const auto left = splat<Word, W>(load<Word>(rows[m] + k * sizeof(Word)));
                NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
                    Math::multiply_add(totals[m][n], left, right[n]);
                }
            }
            b += Pairing::group * b_pitch;
        } while (++k < end);
    }
    // c is added last. A long product is then summed in two levels, and loses far fewer bits than
    // if each small term were added to the large total.
    static const Totals<Math> zeros[Vectors] = {};
    const i64 count = a.rows;
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m, c += N * sizeof(Total)) {
        if (m < count) {
            const i64 before = adds ? c : reinterpret_cast<i64>(zeros);
            NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
                const auto old =
                    load_contiguous<Total, W>(before + n * vector_bytes, smaller(N, W));
                store_contiguous(c + n * vector_bytes, old + totals[m][n], smaller(N, W));
            }
        }
    }
}

template <class Math, int N, int Rows, int Vectors>
NINETOOTHED_INLINE void multiply_packed(const Strip &a, i64 b, i64 b_pitch, i64 words, i64 c,
                                        bool adds, Sweeps &sweeps) {
    using Word = typename Math::Word;
    multiply_tile<Math, N, Rows, Vectors, Widening<Word>, Plain<Word>>(a, b, b_pitch, words, c,
                                                                       adds, sweeps);
}

template <class Math, int N>
constexpr int tile_vectors = smaller(parts_of(N, word_lanes<Math>), widest_tile);

template <class Math, int N>
constexpr int narrowest_tile = tile_vectors<Math, N> == 4 ? 2 : tile_vectors<Math, N>;

template <class O>
NINETOOTHED_INLINE Sweep sweep_over(const O &x, i64 turns) {
    return sweep_over(x.address, x.pitch, x.stretches(), x.length() * O::size, turns);
}

// For many rows. Each panel of b meets all of a, while the next panel is fetched.
// `next` is where the b of the next product is expected.
template <class Math, int M, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_by_panels(const Left &a, const Right &b, i64 c, bool adds,
                                           i64 workspace, i64 next, Stream *const *streams) {
    constexpr int W = word_lanes<Math>, V = tile_vectors<Math, N>, size = word_bytes<Math>;
    constexpr int columns = N < W ? W : smaller(N, panel_lines), step = panel_words * Math::group;
    constexpr int half = narrowest_tile<Math, N>, tall = M <= 8 ? short_rows : tall_rows;
    const i64 room = workspace + panel_lines * panel_words * size;
    const i64 row_tiles = parts_of(a.lines, tall);
    i64 tiles_left = row_tiles * parts_of(b.lines, columns) * parts_of(b.depth, step);
    Sweeps sweeps;
    for (i64 n = 0; n < b.lines; n += columns) {
        for (i64 k = 0; k < b.depth; k += step) {
            const Right part = b.part(n, columns, k, step);
            const i64 words = parts_of(part.depth, Math::group);
            const i64 lines = parts_of(part.lines, half * W) * half * W;
            const i64 turns = parts_of(lines, V * W) * parts_of(words, sweep_interval);
            i64 panel = part.address, pitch = part.pitch;
            // Rows that are far apart would evict each other from the cache.
            if (Right::is_along || !holds_words<Math, Right> || part.lines != lines ||
                u64(pitch) > 2 * panel_lines * size) {
                pack<Math, false>(part, lines, panel = workspace, pitch = columns * size);
            }
            const bool is_deeper = k + step < b.depth, is_wider = n + columns < b.lines;
            Right coming = b.part(is_deeper ? n : is_wider * (n + columns), columns,
                                  is_deeper * (k + step), step);
            coming.address = is_deeper || is_wider ? coming.address : next;
            sweeps.right = sweep_over(coming, turns * row_tiles);

            Strip strip{};
            for (i64 m = 0, rows; m < a.lines; m += rows, strip = strip.from(rows)) {
                const i64 left = a.lines - m;
                rows = left <= 4 || left == 7 || left == 8 ? short_rows : tall;
                if (strip.rows < at_most(rows, left)) {
                    const i64 count = Left::is_along ? rows : strip_lines;
                    strip = strip_of<Math>(a.part(m, count, k, step), room);
                    sweeps.left =
                        sweep_over(left > count ? a.part(m + count, count, k, step)
                                                : a.part(0, count, is_deeper * (k + step), step),
                                   turns * parts_of(count, tall));
                }
                prefetch_parts(streams, tiles_left--);
                for (i64 line = 0; line < lines; line += V * W) {
                    const i64 from = panel + line * size, to = c + (m * N + n + line) * size;
                    const bool is_added = adds || k > 0;
                    const Strip tile{strip.address, strip.pitch, at_most(rows, left)};
                    if (half < V && lines - line == half * W) {
                        multiply_packed<Math, N, tall, half>(tile, from, pitch, words, to, is_added,
                                                             sweeps);
                    } else if (rows == tall) {
                        multiply_packed<Math, N, tall, V>(tile, from, pitch, words, to, is_added,
                                                          sweeps);
                    } else {
                        multiply_packed<Math, N, short_rows, V>(tile, from, pitch, words, to,
                                                                is_added, sweeps);
                    }
                }
            }
        }
    }
}

} // namespace

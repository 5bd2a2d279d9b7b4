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

// Nearly every x86 processor in use has AVX2, so the level below is only kept quick to compile.
#if defined(__x86_64__) && !defined(__AVX2__)
constexpr bool is_last_resort = true;
#else
constexpr bool is_last_resort = false;
#endif

// A tile takes 24 of 32 registers, or 12 of 16.
constexpr int tall_rows = 6, short_rows = 4, widest_tile = has_32_registers ? 4 : 2;

// The right operand is copied a panel at a time, and the left one, if need be, a strip at a time.
// `_WORKSPACE_WORDS` in lowering/products.py has room for one of each.
constexpr int panel_lines = 64, panel_words = 768;
constexpr int strip_lines = 48, strip_pitch = panel_words + 16;

// How many terms one lane adds up. More would lose more bits of float32 than other libraries do.
template <class Math>
constexpr i64 longest_sum = __is_same(Math, Widening<f32>) ? 128 : 1 << 20;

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

// Up to `Rows` rows by `Vectors` vectors of c, in registers.
template <class Math, int Rows, int Vectors>
struct Tile {
    using Word = typename Math::Word;
    static constexpr int W = word_lanes<Math>;

    i64 rows[Rows], count;
    Totals<Math> totals[Rows][Vectors];

    NINETOOTHED_INLINE explicit Tile(const Strip &a) : count(a.rows) {
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
            rows[m] = m == 0 ? a.address : rows[m - 1] + (m < count ? a.pitch : 0);
            NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) totals[m][n] = Totals<Math>{};
        }
    }

    // Word `k` of each row, by the words that `right` gives for each vector.
    template <class Words>
    NINETOOTHED_INLINE void add_products(i64 k, Words right) {
        decltype(right(0)) vectors[Vectors];
        NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) vectors[n] = right(n);
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
            const auto left = splat<Word, W>(load<Word>(rows[m] + k * sizeof(Word)));
            NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
                Math::multiply_add(totals[m][n], left, vectors[n]);
            }
        }
    }

    // c, whose rows have `N` elements, is added last. A long product is then summed in two levels,
    // and loses far fewer bits than if each small term were added to the large total.
    template <int N>
    NINETOOTHED_INLINE void finish(i64 c, bool adds) const {
        using Total = typename Math::Total;
        constexpr int used = smaller(N, W);

        static const Totals<Math> zeros[Vectors] = {};
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m, c += N * sizeof(Total)) {
            if (m < count) {
                const i64 before = adds ? c : reinterpret_cast<i64>(zeros);
                NINETOOTHED_UNROLL for (int n = 0; n < Vectors; ++n) {
                    const auto old = load_contiguous<Total, W>(before + n * vector_bytes, used);
                    store_contiguous(c + n * vector_bytes, old + totals[m][n], used);
                }
            }
        }
    }
};

// What a tile fetches as it goes, for later tiles.
struct Sweeps {
    Sweep left, right;
};

// The lines of b lie side by side, as words.
template <class Math, int N, int Rows, int Vectors>
__attribute__((noinline)) void multiply_tile(const Strip &a, i64 b, i64 b_pitch, i64 words, i64 c,
                                             bool adds, Sweeps &sweeps) {
    const auto right = [&](int n) { return load<Words<Math>>(b + n * vector_bytes); };
    i64 k = 0;
    do {
        Tile<Math, Rows, Vectors> tile(a);
        const i64 end_of_sum =
            longest_sum<Math> < panel_words ? at_most(k + longest_sum<Math>, words) : words;
        do {
            advance(sweeps.left);
            advance(sweeps.right);
            const i64 end = at_most(k + sweep_interval, end_of_sum);
            do {
                tile.add_products(k, right);
                b += b_pitch;
            } while (++k < end);
        } while (k < end_of_sum);
        tile.template finish<N>(c, adds);
        adds = true;
    } while (longest_sum<Math> < panel_words && k < words);
}

template <class Math, int N>
constexpr int tile_vectors = smaller(parts_of(N, word_lanes<Math>), widest_tile);

template <class Math, int N>
constexpr int narrowest_tile = tile_vectors<Math, N> == 4 ? 2 : tile_vectors<Math, N>;

template <class O>
NINETOOTHED_INLINE Sweep sweep_over(const O &x, i64 turns) {
    return sweep_over(x.address, x.pitch, x.stretches(), x.length() * O::size, turns);
}

// The depth of equal parts that are at most `most` deep, and end on whole vectors.
template <class Math>
NINETOOTHED_INLINE i64 depth_of_parts(i64 depth, i64 most) {
    constexpr i64 vector = 2 * word_lanes<Math> * Math::group;
    return depth <= most ? depth : parts_of(depth, parts_of(depth, most) * vector) * vector;
}

// For many rows. Each panel of b meets all of a, while the next panel is fetched.
// `next` is where the b of the next product is expected.
template <class Math, int M, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_by_panels(const Left &a, const Right &b, i64 c, bool adds,
                                           i64 workspace, i64 next, Stream *const *streams) {
    constexpr int W = word_lanes<Math>, V = tile_vectors<Math, N>, size = word_bytes<Math>;
    constexpr int columns = N < W ? W : smaller(N, panel_lines);
    constexpr int half = narrowest_tile<Math, N>,
                  tall = M <= 8 || is_last_resort ? short_rows : tall_rows;
    const i64 step = depth_of_parts<Math>(b.depth, panel_words * Math::group);
    const i64 room = workspace + panel_lines * panel_words * size;
    const i64 row_tiles = parts_of(a.lines, tall);
    i64 tiles_left = row_tiles * parts_of(b.lines, columns);
    // A part of a stays in the cache while a row of panels goes by.
    for (i64 k = 0; k < b.depth; k += step) {
        for (i64 n = 0; n < b.lines; n += columns) {
            const Right part = b.part(n, columns, k, step);
            const i64 words = parts_of(part.depth, Math::group);
            const i64 lines = parts_of(part.lines, half * W) * half * W;
            i64 panel = part.address, pitch = part.pitch, line_bytes = size;
            // Rows that are far apart would evict each other from the cache.
            if (Right::is_along || !holds_words<Math, Right> || part.lines != lines ||
                u64(pitch) > 2 * panel_lines * size) {
                // What each tile reads is contiguous.
                panel = workspace, pitch = V * W * size, line_bytes = words * size;
                for (i64 line = 0; line < lines; line += V * W) {
                    pack<Math, false>(part.part(line, V * W, 0, step), at_most(lines - line, V * W),
                                      panel + line * line_bytes, pitch);
                }
            }
            const bool is_deeper = k + step < b.depth, is_wider = n + columns < b.lines;
            const i64 coming_k = is_wider ? k : is_deeper * (k + step);
            Right coming = b.part(is_wider * (n + columns), columns, coming_k, step);
            coming.address = is_deeper || is_wider ? coming.address : next;
            const i64 turns = parts_of(lines, V * W) * parts_of(words, sweep_interval);
            Sweeps sweeps{{}, sweep_over(coming, turns * row_tiles)};

            Strip strip{};
            for (i64 m = 0, rows; m < a.lines; m += rows, strip = strip.from(rows)) {
                const i64 left = a.lines - m;
                rows = left <= 4 || left == 7 || left == 8 ? short_rows : tall;
                if (strip.rows < at_most(rows, left)) {
                    const i64 count = Left::is_along ? rows : strip_lines;
                    strip = strip_of<Math>(a.part(m, count, k, step), room);
                    // Later panels find the rows in the cache.
                    if (n == 0 && left > count) {
                        sweeps.left = sweep_over(a.part(m + count, count, k, step),
                                                 turns * parts_of(count, tall));
                    }
                }
                prefetch_parts(streams, tiles_left--);
                for (i64 line = 0; line < lines; line += V * W) {
                    auto *multiply = rows == tall ? multiply_tile<Math, N, tall, V>
                                                  : multiply_tile<Math, N, short_rows, V>;
                    if (half < V && lines - line == half * W) {
                        multiply = multiply_tile<Math, N, tall, half>;
                    }
                    multiply({strip.address, strip.pitch, at_most(rows, left)},
                             panel + line * line_bytes, pitch, words, c + (m * N + n + line) * size,
                             adds || k > 0, sweeps);
                }
            }
        }
    }
}

} // namespace

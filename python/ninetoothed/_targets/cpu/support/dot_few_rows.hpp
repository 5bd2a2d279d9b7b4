// Products with so few rows that the time goes into reading b. So b is read once, where it is, in
// long stretches, and ahead of its use. They add to c.
#pragma once

#include "dot_tiles.hpp"

namespace {

// One shuffle with zeros widens half of a vector of bfloat16, but takes its elements out of order.
// A sum does not mind, if the other operand is taken in that order too.
template <class Math, class Right>
constexpr int halves = Math::group == 1 && __is_same(typename Right::Format, Bfloat16) ? 2 : 1;

template <class Math, class Right>
constexpr int turn_depth = word_lanes<Math> * Math::group * halves<Math, Right>;

template <int W, int Half>
struct AboveZeros {
    static constexpr int at(int lane) { return EveryOtherFour<Half>::at(lane / 2) + lane % 2 * W; }
};

template <class Math, int Halves, int Half, class O>
NINETOOTHED_INLINE Words<Math> words_of_half(i64 line, i64 k, i64 count) {
    using Format = typename O::Format;
    constexpr int W = word_lanes<Math>;
    const i64 address = line + k * O::size;
    if constexpr (Halves == 1) {
        return words_along<Math, Format>(address, count);
    } else if constexpr (__is_same(Format, Bfloat16)) {
        const auto x = load_contiguous<i16, 2 * W>(address, count);
        const auto wide = shuffle<AboveZeros<2 * W, Half>>(x ^ x, x, UpTo<2 * W>{});
        return __builtin_bit_cast(Words<Math>, wide);
    } else {
        const i64 first = at_most(count, W);
        const auto low = words_along<Math, Format>(address, first);
        const auto high = words_along<Math, Format>(address + W * O::size, count - first);
        return shuffle<EveryOtherFour<Half>>(low, high, UpTo<W>{});
    }
}

template <class Math, class Left, class Right, int Half, int Rows>
NINETOOTHED_INLINE void multiply_half(Totals<Math> (&totals)[Rows][4], const i64 (&rows)[Rows],
                                      const i64 (&columns)[4], i64 k, i64 count) {
    constexpr int H = halves<Math, Right>;
    Words<Math> left[Rows];
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        left[m] = words_of_half<Math, H, Half, Left>(rows[m], k, count);
    }
    NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
        const auto right = in_register(words_of_half<Math, H, Half, Right>(columns[n], k, count));
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
            Math::multiply_add(totals[m][n], left[m], right);
        }
    }
}

template <int Width, class V>
NINETOOTHED_INLINE V add_zipped(V a, V b) {
    return zip<Width, 0>(a, b) + zip<Width, 1>(a, b);
}

// The first four lanes of the result are the sums of the four vectors.
template <class V>
NINETOOTHED_INLINE V sum_each(const V (&x)[4]) {
    V sums = add_zipped<2>(add_zipped<1>(x[0], x[1]), add_zipped<1>(x[2], x[3]));
    if constexpr (lanes<V> > 8) {
        sums += swap_lanes<8>(sums);
    }
    if constexpr (lanes<V> > 4) {
        sums += swap_lanes<4>(sums);
    }
    return sums;
}

// Four lines of b, and where to fetch from while they are read.
struct Quartet {
    i64 first, spacing, count;
    i64 ahead, ahead_step;
};

// Where the result goes, and how many elements on it is for each line of a, and of b.
struct Target {
    i64 address, a_step, b_step;
};

// Up to `Rows` lines of a by four of b. Each element of the result has a register, whose lanes go
// along the depth.
template <class Math, int Rows, class Left, class Right>
__attribute__((noinline)) void multiply_lines(const Left &a, const Right &b, const Quartet &quartet,
                                              const Target &c) {
    using Total = typename Math::Total;
    i64 rows[Rows], columns[4], ahead = quartet.ahead;
    const i64 ahead_step = quartet.ahead_step;
    NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
        columns[n] = b.at(quartet.first + at_most(n, quartet.count - 1) * quartet.spacing, 0);
    }
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) rows[m] = a.at(at_most(m, a.lines - 1), 0);
    constexpr i64 step = longest_sum<Math> * word_lanes<Math>;
    for (i64 start = 0; start < b.depth; start += step) {
        Totals<Math> totals[Rows][4];
        NINETOOTHED_UNROLL for (int i = 0; i < 4 * Rows; ++i) totals[i / 4][i % 4] = Totals<Math>{};
        const i64 length = at_most(b.depth - start, step);
        for_each_vector<turn_depth<Math, Right>>(
            length, NINETOOTHED_BODY(k, count) {
                multiply_half<Math, Left, Right, 0>(totals, rows, columns, start + k, count);
                NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) prefetch_near(columns[n] + ahead);
                ahead += ahead_step;
                if constexpr (halves<Math, Right> == 2) {
                    __asm__("" ::
                                : "memory"); // There are too few registers to keep what was loaded.
                    multiply_half<Math, Left, Right, 1>(totals, rows, columns, start + k, count);
                }
            });
        Totals<Math> sums[Rows];
        NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) sums[m] = sum_each(totals[m]);
        const i64 row_count = at_most(a.lines, Rows), count = quartet.count;
        const i64 spacing = quartet.spacing * c.b_step, a_step = c.a_step;
        Total *target = reinterpret_cast<Total *>(c.address) + quartet.first * c.b_step;
        for (i64 m = 0; m < row_count; ++m, target += a_step) {
            NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
                if (n < count) {
                    target[n * spacing] += sums[m][n];
                }
            }
        }
    }
}

// For a b whose lines are contiguous, as are those of a linear layer's weight. Memory is fastest
// with several streams, so each quarter of the lines is one.
template <class Math, int M, class Left, class Right>
__attribute__((noinline)) void multiply_along(const Left a, const Right b, const Target c, i64 next,
                                              Stream *const *streams) {
    constexpr int most_rows = smaller(M, has_32_registers ? 4 : 2);
    constexpr i64 vector_depth = turn_depth<Math, Right>, shortest_lead = 16 * vector_bytes;
    // A part of a stays in the second cache, while all lines of b go by.
    const i64 step = depth_of_parts<Math>(b.depth, (128 << 10) / Left::size / a.lines);
    const i64 spacing = parts_of(b.lines, 4), passes = parts_of(a.lines, most_rows);
    const i64 lead = at_most(parts_of(shortest_lead, step * Right::size), spacing);
    // It fetches some lines ahead, and from the next tile at the end. But with one pass over long
    // or adjoining lines, a short way ahead is better.
    const bool is_long = step * Right::size > 2048;
    const i64 ahead_step = vector_depth * Right::size / passes;
    for (i64 k = 0; k < b.depth; k += step) {
        const Right part = b.part(0, b.lines, k, step);
        const i64 coming = k + step < b.depth ? b.at(0, k + step) : next;
        for (i64 first = 0; first < spacing; ++first) {
            Quartet quartet{first, spacing, 1, lead * b.pitch, ahead_step};
            NINETOOTHED_UNROLL for (int n = 1; n < 4; ++n) {
                quartet.count += first + n * spacing < b.lines;
            }
            if (first + lead >= spacing && (passes > 1 || !is_long)) {
                quartet.ahead += coming - part.at(spacing, 0);
            } else if (passes == 1 && (is_long || b.pitch == step * Right::size)) {
                quartet.ahead = shortest_lead;
            }
            prefetch_parts(streams, spacing - first);
            for (i64 m = 0; m < a.lines; m += most_rows) {
                const Left rows = a.part(m, most_rows, k, step);
                const Target to{c.address + m * c.a_step * word_bytes<Math>, c.a_step, c.b_step};
                if (rows.lines == 1) {
                    multiply_lines<Math, 1>(rows, part, quartet, to);
                } else if (rows.lines == 2) {
                    multiply_lines<Math, smaller(M, 2)>(rows, part, quartet, to);
                } else {
                    multiply_lines<Math, most_rows>(rows, part, quartet, to);
                }
                quartet.ahead += parts_of(step, vector_depth) * ahead_step;
            }
        }
    }
}

constexpr int few_lines = 8;

// For a b of few lines, as when a matrix multiplies a vector. The operands change places.
template <class Math, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_few_columns(const Left &a, const Right &b, i64 c, i64 workspace) {
    constexpr int step = panel_lines * panel_words / few_lines;
    Stream *const none[] = {nullptr};
    for (i64 k = 0; k < b.depth; k += step) {
        const Right part = b.part(0, few_lines, k, step);
        Operand<typename Right::Format, true> lines{part.address, part.pitch, part.lines,
                                                    part.depth};
        if (!Right::is_along && part.pitch != Right::size) {
            lines.address = workspace, lines.pitch = step * Right::size;
            for (i64 line = 0; line < part.lines; ++line) {
                for (i64 i = 0; i < part.depth; ++i) {
                    store(lines.at(line, i), load<typename Right::Stored>(part.at(line, i)));
                }
            }
        }
        multiply_along<Math, 4>(lines, a.part(0, a.lines, k, step), {c, 1, N}, a.at(a.lines, 0),
                                none);
    }
}

// All of a by whole tiles of b, where it is. It fetches from `ahead` bytes further on.
template <class Math, int N, int Rows, class Right>
__attribute__((noinline)) void multiply_stretches(const Strip a, const Right b, i64 c, i64 ahead) {
    constexpr int W = word_lanes<Math>, V = tile_vectors<Math, N>, size = word_bytes<Math>;
    for (i64 n = 0; n < b.lines; n += V * W) {
        // The processor does better by itself along stretches that are not short.
        for (i64 k = 0; k < b.depth && b.lines * Right::size < 2048; ++k) {
            NINETOOTHED_UNROLL for (int i = 0; i < V * W * Right::size; i += cache_line) {
                prefetch(b.at(n, k) + i, ahead);
            }
        }
        for (i64 m = 0; m < a.rows; m += Rows) {
            Tile<Math, Rows, V> tile(a.from(m));
            i64 address = b.at(n, 0);
            for (i64 k = 0; k < b.depth / Math::group; ++k) {
                tile.add_products(k, [&](int i) __attribute__((always_inline)) {
                    return words_across<Math, typename Right::Format>(address + i * W * Right::size,
                                                                      b.pitch);
                });
                address += Math::group * b.pitch;
            }
            tile.template finish<N>(c + (m * N + n) * size, true);
        }
    }
}

// For a b whose lines lie side by side. It goes across all of them, a few words deep.
template <class Math, int M, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_across(const Left &a, const Right &b, i64 c, i64 workspace,
                                        i64 next, Stream *const *streams) {
    constexpr int V = tile_vectors<Math, N>, columns = V * word_lanes<Math>;
    constexpr int size = word_bytes<Math>, step = N < 256 ? 64 : Math::group == 1 ? 8 : 16;
    const i64 room = workspace + panel_lines * panel_words * size;
    Sweeps nothing{};
    Strip strip{};
    for (i64 k = 0; k < b.depth; k += step, strip.address += step / Math::group * size) {
        if (k % panel_words == 0) {
            strip = strip_of<Math>(a.part(0, M, k, panel_words), room);
        }
        const Right part = b.part(0, N, k, step);
        const i64 whole = part.depth % Math::group == 0 ? b.lines / columns * columns : 0;
        const i64 ahead = (k + step < b.depth ? b.at(0, k + step) : next) - part.address;
        prefetch_parts(streams, parts_of(b.depth - k, step));
        auto *multiply = a.lines == 1 ? multiply_stretches<Math, N, 1, Right>
                                      : multiply_stretches<Math, N, smaller(M, short_rows), Right>;
        multiply(strip, part.part(0, whole, 0, step), c, ahead);
        for (i64 n = whole; n < b.lines; n += columns) {
            pack<Math, false>(part.part(n, columns, 0, step), columns, workspace, columns * size);
            for (i64 m = 0; m < a.lines; m += short_rows) {
                multiply_tile<Math, N, short_rows, V>(strip.from(m), workspace, columns * size,
                                                      parts_of(part.depth, Math::group),
                                                      c + (m * N + n) * size, true, nothing);
            }
        }
    }
}

} // namespace

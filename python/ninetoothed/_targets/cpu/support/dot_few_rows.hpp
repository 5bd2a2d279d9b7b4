// Products with so few rows that the time goes into reading b. So b is read once, where it is, in
// long stretches, and ahead of its use. They add to c.
#pragma once

#include "dot_tiles.hpp"

namespace {

// Otherwise GCC may load a vector again for each use.
template <class V>
NINETOOTHED_INLINE void keep_in_register([[maybe_unused]] V &x) {
#if defined(__x86_64__)
    __asm__("" : "+v"(x));
#endif
}

// In each four lanes, picks from two vectors in turn, `Width` lanes at a time.
template <int W, int Width, int Half>
struct Zip {
    static constexpr int at(int lane) {
        const int place = Width == 1 ? lane % 4 / 2 : lane % 2;
        return lane / 4 * 4 + 2 * Half + place + lane / Width % 2 * W;
    }
};

template <int Width, class V>
NINETOOTHED_INLINE V add_zipped(V a, V b) {
    constexpr int W = lanes<V>;
    return shuffle<Zip<W, Width, 0>>(a, b, UpTo<W>{}) + shuffle<Zip<W, Width, 1>>(a, b, UpTo<W>{});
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

// Up to `Rows` lines of a by four of b. Each element of the result has a register, whose lanes go
// along the depth.
template <class Math, int N, int Rows, class Left, class Right>
__attribute__((noinline)) void multiply_lines(const Left &a, const Right &b, const Quartet &quartet,
                                              i64 c) {
    using Total = typename Math::Total;
    i64 rows[Rows], columns[4], ahead = quartet.ahead;
    const i64 ahead_step = quartet.ahead_step;
    Totals<Math> totals[Rows][4];
    NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
        columns[n] = b.at(quartet.first + at_most(n, quartet.count - 1) * quartet.spacing, 0);
    }
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
        rows[m] = a.at(at_most(m, a.lines - 1), 0);
        NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) totals[m][n] = Totals<Math>{};
    }
    for_each_vector<word_lanes<Math> * Math::group>(
        b.depth, NINETOOTHED_BODY(k, count) {
            Words<Math> left[Rows];
            NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
                left[m] = words_along<Math, typename Left::Format>(rows[m] + k * Left::size, count);
            }
            NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
                auto right =
                    words_along<Math, typename Right::Format>(columns[n] + k * Right::size, count);
                keep_in_register(right);
                prefetch(columns[n], ahead);
                NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) {
                    Math::multiply_add(totals[m][n], left[m], right);
                }
            }
            ahead += ahead_step;
        });
    Totals<Math> sums[Rows];
    NINETOOTHED_UNROLL for (int m = 0; m < Rows; ++m) sums[m] = sum_each(totals[m]);
    const i64 row_count = at_most(a.lines, Rows), count = quartet.count, spacing = quartet.spacing;
    Total *target = reinterpret_cast<Total *>(c) + quartet.first;
    for (i64 m = 0; m < row_count; ++m, target += N) {
        NINETOOTHED_UNROLL for (int n = 0; n < 4; ++n) {
            if (n < count) {
                target[n * spacing] += sums[m][n];
            }
        }
    }
}

// For a b whose lines are contiguous, as are those of a linear layer's weight. Memory is fastest
// with several streams, so each quarter of the lines is one.
template <class Math, int M, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_along(const Left &a, const Right &b, i64 c, i64 next,
                                       Stream *const *streams) {
    constexpr int most_rows = smaller(M, has_32_registers ? 4 : 3);
    constexpr i64 vector_depth = word_lanes<Math> * Math::group, shortest_lead = 1024;
    // A part of a stays in the first cache, while all lines of b go by.
    const i64 row_bytes = at_most(a.lines, 8) * Left::size;
    const i64 parts = parts_of(b.depth * row_bytes, 20 << 10);
    const i64 step = parts_of(b.depth, parts * vector_depth) * vector_depth;
    const i64 spacing = parts_of(b.lines, 4), passes = parts_of(a.lines, most_rows);
    const i64 lead = at_most(parts_of(shortest_lead, step * Right::size), spacing);
    const i64 ahead_step = vector_depth * Right::size / passes;
    for (i64 k = 0; k < b.depth; k += step) {
        const Right part = b.part(0, N, k, step);
        const i64 coming = k + step < b.depth ? b.at(0, k + step) : next;
        for (i64 first = 0; first < spacing; ++first) {
            Quartet quartet{first, spacing, 1, lead * b.pitch, ahead_step};
            NINETOOTHED_UNROLL for (int n = 1; n < 4; ++n) {
                quartet.count += first + n * spacing < b.lines;
            }
            if (first + lead >= spacing) {
                quartet.ahead += coming - part.at(spacing, 0);
            }
            prefetch_parts(streams, spacing - first);
            for (i64 m = 0; m < a.lines; m += most_rows) {
                const Left rows = a.part(m, most_rows, k, step);
                const i64 to = c + m * N * word_bytes<Math>;
                if (rows.lines == 1) {
                    multiply_lines<Math, N, 1>(rows, part, quartet, to);
                } else if (rows.lines == 2) {
                    multiply_lines<Math, N, smaller(M, 2)>(rows, part, quartet, to);
                } else {
                    multiply_lines<Math, N, most_rows>(rows, part, quartet, to);
                }
                quartet.ahead += step / vector_depth * ahead_step;
            }
        }
    }
}

// For a b whose lines lie side by side. It goes across all of them, a few words deep.
template <class Math, int M, int N, class Left, class Right>
NINETOOTHED_INLINE void multiply_across(const Left &a, const Right &b, i64 c, i64 workspace,
                                        i64 next, Stream *const *streams) {
    using Format = typename Right::Format;
    constexpr int V = tile_vectors<Math, N>, columns = V * word_lanes<Math>;
    constexpr int size = word_bytes<Math>, step = N >= 256 ? 16 : 64;
    const i64 room = workspace + panel_lines * panel_words * size;
    const i64 tiles = parts_of(b.lines, columns) * parts_of(a.lines, short_rows);
    Sweeps sweeps{};
    for (i64 k = 0; k < b.depth; k += step) {
        const Strip strip = strip_of<Math>(a.part(0, M, k, step), room);
        const i64 depth = at_most(b.depth - k, step), words = parts_of(depth, Math::group);
        Right coming = b.part(0, N, k + step < b.depth ? k + step : 0, step);
        coming.address = k + step < b.depth ? coming.address : next;
        sweeps.right = sweep_over(coming, tiles * parts_of(words, sweep_interval));
        prefetch_parts(streams, parts_of(b.depth - k, step));
        for (i64 n = 0; n < b.lines; n += columns) {
            const Right part = b.part(n, columns, k, step);
            const bool is_whole = part.lines == columns && depth % Math::group == 0;
            if (!is_whole) {
                pack<Math, false>(part, columns, workspace, columns * size);
            }
            for (i64 m = 0; m < a.lines; m += short_rows) {
                const Strip rows = strip.from(m);
                const i64 to = c + (m * N + n) * size;
                if (!is_whole) {
                    multiply_packed<Math, N, short_rows, V>(rows, workspace, columns * size, words,
                                                            to, true, sweeps);
                } else if (rows.rows == 1) {
                    multiply_tile<Math, N, 1, V, Math, Format>(rows, part.address, b.pitch, words,
                                                               to, true, sweeps);
                } else {
                    multiply_tile<Math, N, short_rows, V, Math, Format>(rows, part.address, b.pitch,
                                                                        words, to, true, sweeps);
                }
            }
        }
    }
}

} // namespace

// Copies a tile of a convolution's windows to scratch, a vector at a time.
//
// An element's address is a part from its row plus a part from its column, and so is each of its
// coordinates in the image. So the first row and the first column tell all. The first row is cut
// into long *stretches* that are loaded whole or not at all, and *pieces* that take one masked
// load. Every other row has the same ones, somewhere else.
#pragma once

#include "memory.hpp"

namespace {

// What the kernel has worked out for the first row, or for the first column. Each table is an
// array of `Size` integers.
template <int Size>
struct Edge {
    i64 tables, count;

    i64 entry(int table, i64 i) const { return load<i64>(tables + (table * Size + i) * 8); }
    bool exists(i64 i) const { return entry(0, i); }
    i64 address(i64 i) const { return entry(1, i); }
    i64 coordinate(int axis, i64 i) const { return entry(2 + axis, i); }
};

// The lanes whose `signs` are negative, and zeros in the others.
template <class T, class Signs>
NINETOOTHED_INLINE Like<T, Signs> load_where_negative(i64 address, Signs signs) {
    using V = Like<T, Signs>;
    V x{};
    if constexpr (has_byte_masks<V>) {
        u16 mask;
        NINETOOTHED_X86("vpmovd2m %1, %0" : "=Yk"(mask) : "v"(signs));
        const auto &bytes = bytes_at<V>(address);
        if constexpr (sizeof(T) == 1) {
            NINETOOTHED_X86("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(bytes), "Yk"(mask));
        } else if constexpr (sizeof(T) == 2) {
            NINETOOTHED_X86("vmovdqu16 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(bytes), "Yk"(mask));
        } else if constexpr (sizeof(T) == 4) {
            NINETOOTHED_X86("vmovdqu32 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(bytes), "Yk"(mask));
        } else {
            NINETOOTHED_X86("vmovdqu64 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(bytes), "Yk"(mask));
        }
    } else if constexpr (has_word_masks<V> && sizeof(T) == 4) {
        NINETOOTHED_X86("vmaskmovps %1, %2, %0" : "=x"(x) : "m"(bytes_at<V>(address)), "x"(signs));
    } else if (!any_lane(signs >= 0)) {
        x = load<V>(address);
    } else {
        NINETOOTHED_UNROLL for (int i = 0; i < lanes<V>; ++i) {
            x[i] = signs[i] < 0 ? load<T>(address + i * sizeof(T)) : T{};
        }
    }
    return x;
}

template <class V, class Picks>
NINETOOTHED_INLINE V pick_lanes(V x, Picks picks) {
#if defined(__clang__)
    V picked;
    NINETOOTHED_UNROLL for (int i = 0; i < lanes<V>; ++i) picked[i] = x[picks[i]];
    return picked;
#else
    return __builtin_shuffle(x, picks);
#endif
}

// An element is loaded if its row and its column exist, and each of its `Axes` coordinates lies
// between two limits. The others are zeros.
template <class T, int Rows, int Columns, int Axes>
class Windows {
public:
    // `room` has space for a piece for each column. `limits` has each axis's first and last.
    Windows(Edge<Rows> rows, Edge<Columns> columns, const i64 *limits, i64 room)
        : rows(rows), columns(columns), limits(limits), pieces(reinterpret_cast<Piece *>(room)) {}

    // It may write a vector past the end of a row, the last one included.
    NINETOOTHED_INLINE void copy_to(i64 target) {
        const bool is_small = measure();
        if (is_small) {
            cut();
        }
        for (i64 row = 0; row < rows.count; ++row, target += Columns * size) {
            if (!rows.exists(row)) {
                __builtin_memset(reinterpret_cast<void *>(target), 0, Columns * size);
            } else if (!is_small) {
                copy_each(row, target);
            } else if (is_interior(row)) {
                has_gaps ? copy_row<true, false>(row, target) : copy_row<false, false>(row, target);
            } else {
                has_gaps ? copy_row<true, true>(row, target) : copy_row<false, true>(row, target);
            }
        }
    }

private:
    static constexpr int W = vector_bytes / (sizeof(T) < 4 ? 4 : sizeof(T));
    static constexpr i64 size = sizeof(T), shortest_stretch = 2 * W, rows_ahead = 12;
    // Coordinates that are this near to the first column's are compared in 32 bits.
    static constexpr i64 near = 1 << 29, far = i64(1) << 62;
    using Integers = Vector<i32, W>;

    struct Piece {
        Integers used; // -1 in the lanes of the load that hold a column.
        Integers coordinates[Axes + 1];
        Vector<Signed<T>, W> picks; // For each column, its lane of the load.
        i64 source, target;
    };
    static_assert(sizeof(Piece) <= 64 * (Axes + 4));

    struct Stretch {
        i64 source, target, count;
        bool alternates;
        i32 coordinates[Axes + 1]; // Of its first column, which is loaded only if all are.
    };

    struct Range {
        i64 least, greatest;

        bool holds(i64 x) const { return least <= x && x <= greatest; }
    };

    const Edge<Rows> rows;
    const Edge<Columns> columns;
    const i64 *const limits;
    Piece *const pieces;
    Stretch stretches[Columns / shortest_stretch + 1];
    i64 piece_count = 0, stretch_count = 0;
    bool has_gaps = false;
    // Of the columns' coordinates: those that occur, and those that every row may load.
    Range found[Axes + 1], safe[Axes + 1];

    i64 relative(int axis, i64 column) const {
        return columns.coordinate(axis, column) - columns.coordinate(axis, 0);
    }

    // The columns' coordinates that a row with this one may load.
    NINETOOTHED_INLINE Range allowed(int axis, i64 own) const {
        const auto from_own = [own](i64 x) {
            return x < own - near ? -near : x > own + near ? near : x - own;
        };
        return {from_own(limits[2 * axis]), from_own(limits[2 * axis + 1])};
    }

    // Whether no column of this row is outside the limits.
    NINETOOTHED_INLINE bool is_interior(i64 row) const {
        bool holds = true;
        NINETOOTHED_UNROLL for (int axis = 0; axis < Axes; ++axis) {
            const i64 own = rows.coordinate(axis, row);
            holds &= (limits[2 * axis] <= own + found[axis].least) &
                     (own + found[axis].greatest <= limits[2 * axis + 1]);
        }
        return holds;
    }

    template <class Function>
    static NINETOOTHED_INLINE Range range_of(i64 count, Function value) {
        Range range{far, -far};
        for (i64 i = 0; i < count; ++i) {
            range.least = value(i) < range.least ? value(i) : range.least;
            range.greatest = value(i) > range.greatest ? value(i) : range.greatest;
        }
        return range;
    }

    // False if a coordinate is so large that a sum could wrap.
    bool measure() {
        for (int axis = 0; axis < Axes; ++axis) {
            const Range own = range_of(rows.count, [&](i64 i) { return rows.coordinate(axis, i); });
            found[axis] = range_of(columns.count, [&](i64 i) { return relative(axis, i); });
            if (own.least < -far || own.greatest > far || found[axis].least <= -near ||
                found[axis].greatest >= near) {
                return false;
            }
            safe[axis] = {allowed(axis, own.least).least, allowed(axis, own.greatest).greatest};
        }
        return true;
    }

    void cut() {
        for (i64 column = 0; column < columns.count;) {
            const i64 count = add_stretch(column);
            column += count != 0 ? count : add_piece(column);
        }
    }

    // These two return how many columns they have taken.
    i64 add_stretch(i64 start) {
        if (start + shortest_stretch > columns.count || !columns.exists(start)) {
            return 0;
        }
        const i64 address = columns.address(start), step = columns.address(start + 1) - address;
        i64 count = 1, most = step == size || step == 2 * size ? columns.count - start : 0;
        while (count < most && columns.exists(start + count) &&
               columns.address(start + count) == address + count * step) {
            ++count;
        }
        Stretch stretch{address - columns.address(0), start * size, 0, step != size, {}};
        for (int axis = 0; axis < Axes && count >= shortest_stretch; ++axis) {
            const i64 first = relative(axis, start);
            const Range alike = safe[axis].holds(first) ? safe[axis] : Range{first, first};
            for (most = count, count = 1; count < most;) {
                if (!alike.holds(relative(axis, start + count))) {
                    break;
                }
                ++count;
            }
            stretch.coordinates[axis] = i32(first);
        }
        if (count < shortest_stretch) {
            return 0;
        }
        stretch.count = count;
        stretches[stretch_count++] = stretch;
        return count;
    }

    i64 add_piece(i64 start) {
        Piece &piece = pieces[piece_count++] = Piece{};
        const i64 address = columns.address(start), most = columns.count - start;
        piece.source = address - columns.address(0);
        piece.target = start * size;
        i64 count = 0;
        while (count < most && count < W && !columns.exists(start + count)) {
            ++count;
        }
        if (count != 0) {
            return count;
        }
        for (u64 next = 0; count < most && columns.exists(start + count); ++count) {
            const u64 distance = columns.address(start + count) - address, lane = distance / size;
            if (distance % size != 0 || lane < next || lane >= W) {
                break;
            }
            has_gaps |= lane != next;
            next = lane + 1;
            piece.used[lane] = -1;
            piece.picks[count] = Signed<T>(lane);
            for (int axis = 0; axis < Axes; ++axis) {
                piece.coordinates[axis][lane] = i32(relative(axis, start + count));
            }
        }
        return count;
    }

    // The pieces go first and in order, since each writes a whole vector.
    template <bool HasGaps, bool IsBounded>
    NINETOOTHED_INLINE void copy_row(i64 row, i64 target) const {
        Range bounds[Axes + 1];
        NINETOOTHED_UNROLL for (int axis = 0; axis < Axes * IsBounded; ++axis) {
            bounds[axis] = allowed(axis, rows.coordinate(axis, row));
        }
        const i64 source = rows.address(row);
        const i64 ahead =
            row + rows_ahead < rows.count ? rows.address(row + rows_ahead) - source : 0;
        for (const Piece *piece = pieces, *end = pieces + piece_count; piece != end; ++piece) {
            Integers signs = piece->used;
            NINETOOTHED_UNROLL for (int axis = 0; axis < Axes * IsBounded; ++axis) {
                const Integers values = piece->coordinates[axis];
                signs &= (i32(bounds[axis].least - 1) - values) &
                         (values - i32(bounds[axis].greatest + 1));
            }
            __builtin_prefetch(reinterpret_cast<const void *>(source + piece->source + ahead));
            const auto x = load_where_negative<T>(source + piece->source, signs);
            store(target + piece->target, HasGaps ? pick_lanes(x, piece->picks) : x);
        }
        for (i64 i = 0; i < stretch_count; ++i) {
            const Stretch stretch = stretches[i];
            bool is_inside = true;
            NINETOOTHED_UNROLL for (int axis = 0; axis < Axes * IsBounded; ++axis) {
                is_inside &= bounds[axis].holds(stretch.coordinates[axis]);
            }
            const i64 from = source + stretch.source, to = target + stretch.target;
            if (!is_inside) {
                __builtin_memset(reinterpret_cast<void *>(to), 0, stretch.count * size);
            } else if (stretch.alternates) {
                copy_stretch<2>(from, to, stretch.count, ahead);
            } else {
                copy_stretch<1>(from, to, stretch.count, ahead);
            }
        }
    }

    // The last vector overlaps the one before it, and so needs no mask.
    template <int Step>
    static NINETOOTHED_INLINE void copy_stretch(i64 source, i64 target, i64 count, i64 ahead) {
        const auto copy = NINETOOTHED_BODY(offset, whole) {
            const i64 address = source + offset * Step * size;
            __builtin_prefetch(reinterpret_cast<const void *>(address + ahead));
            store(target + offset * size, Step == 1 ? load_contiguous<T, W>(address, whole)
                                                    : load_alternate<T, W>(address, whole));
        };
        for (i64 offset = 0; offset < count - W; offset += W) {
            copy(offset, W);
        }
        copy(count - W, W);
    }

    __attribute__((noinline, cold)) void copy_each(i64 row, i64 target) const {
        for (i64 column = 0; column < columns.count; ++column) {
            bool exists = columns.exists(column);
            for (int axis = 0; axis < Axes; ++axis) {
                const i64 value = rows.coordinate(axis, row) + relative(axis, column);
                exists &= limits[2 * axis] <= value && value <= limits[2 * axis + 1];
            }
            const i64 address = rows.address(row) + columns.address(column) - columns.address(0);
            store(target + column * size, exists ? load<T>(address) : T{});
        }
    }
};

template <class T, int Rows, int Columns, class... Limits>
__attribute__((noinline)) void copy_windows(i64 target, i64 room, i64 row_tables, i64 rows,
                                            i64 column_tables, i64 columns, Limits... limits) {
    const i64 listed[] = {limits..., 0};
    Windows<T, Rows, Columns, sizeof...(Limits) / 2>({row_tables, rows}, {column_tables, columns},
                                                     listed, room)
        .copy_to(target);
}

} // namespace

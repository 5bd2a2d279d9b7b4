// Copies a tile of a convolution's windows to scratch, a vector at a time.
//
// An element's address is a part from its row plus a part from its column, and so is each of its
// coordinates in the image. So the first row and the first column tell all. The first row is cut
// into *pieces* that one load can reach, and every other row has the same pieces, somewhere else.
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
        : rows(rows), columns(columns), limits(limits), first(reinterpret_cast<Piece *>(room)) {}

    // It may write a vector past the end of a row, the last one included.
    void copy_to(i64 target) {
        const bool is_cut = cut();
        for (i64 row = 0; row < rows.count; ++row, target += Columns * sizeof(T)) {
            Bounds bounds;
            if (!rows.exists(row)) {
                __builtin_memset(reinterpret_cast<void *>(target), 0, Columns * sizeof(T));
            } else if (!is_cut || !find_bounds(row, bounds)) {
                copy_each(row, target);
            } else if (has_gaps) {
                bounds.matter ? copy_row<true, true>(row, bounds, target)
                              : copy_row<true, false>(row, bounds, target);
            } else {
                bounds.matter ? copy_row<false, true>(row, bounds, target)
                              : copy_row<false, false>(row, bounds, target);
            }
        }
    }

private:
    static constexpr int W = vector_bytes / (sizeof(T) < 4 ? 4 : sizeof(T));
    static constexpr i64 size = sizeof(T), rows_ahead = 12;
    // Coordinates that are this near to the first column's are compared in 32 bits.
    static constexpr i64 near = 1 << 29;
    using Integers = Vector<i32, W>;

    struct Piece {
        Integers used; // -1 in the lanes of the load that hold a column.
        Integers coordinates[Axes + 1];
        Vector<Signed<T>, W> picks; // For each column, its lane of the load.
        i64 source, target;
    };
    static_assert(sizeof(Piece) <= 64 * (Axes + 4));

    // The limits as one row's pieces see them. Both are themselves outside.
    struct Bounds {
        i32 below[Axes + 1], above[Axes + 1];
        bool matter = false;
    };

    const Edge<Rows> rows;
    const Edge<Columns> columns;
    const i64 *const limits;
    Piece *const first;
    Piece *end = first;
    bool has_gaps = false;
    i64 least[Axes + 1] = {}, greatest[Axes + 1] = {};

    i64 relative(int axis, i64 column) const {
        return columns.coordinate(axis, column) - columns.coordinate(axis, 0);
    }

    bool cut() {
        bool is_near = true;
        for (i64 column = 0; column < columns.count;) {
            Piece &piece = *end++ = Piece{};
            const i64 start = column, address = columns.address(start);
            piece.source = address - columns.address(0);
            piece.target = start * size;
            if (!columns.exists(start)) {
                while (++column < columns.count && column < start + W && !columns.exists(column)) {
                }
                continue;
            }
            for (u64 next = 0; column < columns.count && columns.exists(column); ++column) {
                const u64 distance = columns.address(column) - address, lane = distance / size;
                if (distance % size != 0 || lane < next || lane >= W) {
                    break;
                }
                has_gaps |= lane != next;
                next = lane + 1;
                piece.used[lane] = -1;
                piece.picks[column - start] = Signed<T>(lane);
                for (int axis = 0; axis < Axes; ++axis) {
                    const i64 value = relative(axis, column);
                    piece.coordinates[axis][lane] = i32(value);
                    least[axis] = value < least[axis] ? value : least[axis];
                    greatest[axis] = value > greatest[axis] ? value : greatest[axis];
                }
            }
        }
        for (int axis = 0; axis < Axes; ++axis) {
            is_near &= -near < least[axis] && greatest[axis] < near;
        }
        return is_near;
    }

    // False if a sum could wrap.
    NINETOOTHED_INLINE bool find_bounds(i64 row, Bounds &bounds) const {
        constexpr i64 far = i64(1) << 62;
        const auto clamped = [](i64 x, i64 centre) {
            return x < centre - near ? -near : x > centre + near ? near : x - centre;
        };
        for (int axis = 0; axis < Axes; ++axis) {
            const i64 own = rows.coordinate(axis, row);
            if (own < -far || own > far) {
                return false;
            }
            bounds.below[axis] = i32(clamped(limits[2 * axis], own) - 1);
            bounds.above[axis] = i32(clamped(limits[2 * axis + 1], own) + 1);
            bounds.matter |=
                least[axis] <= bounds.below[axis] || greatest[axis] >= bounds.above[axis];
        }
        return true;
    }

    template <bool HasGaps, bool IsBounded>
    NINETOOTHED_INLINE void copy_row(i64 row, const Bounds bounds, i64 target) const {
        const i64 source = rows.address(row);
        const i64 later = rows.address(row + rows_ahead < rows.count ? row + rows_ahead : row);
        for (const Piece *piece = first, *last = end; piece != last; ++piece) {
            Integers signs = piece->used;
            NINETOOTHED_UNROLL for (int axis = 0; axis < Axes * IsBounded; ++axis) {
                const Integers values = piece->coordinates[axis];
                signs &= (bounds.below[axis] - values) & (values - bounds.above[axis]);
            }
            __builtin_prefetch(reinterpret_cast<const void *>(later + piece->source));
            const auto x = load_where_negative<T>(source + piece->source, signs);
            store(target + piece->target, HasGaps ? pick_lanes(x, piece->picks) : x);
        }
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

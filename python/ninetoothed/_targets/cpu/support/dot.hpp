// `dot`: chooses how to multiply two operands, and joins the turns of a loop into one product.
#pragma once

#include "dot_few_rows.hpp"
#include "dot_padding.hpp"

namespace {

// Takes from c what `Math::right_offset` has added to it.
template <class Math, int N, class Left>
NINETOOTHED_INLINE void remove_offset(const Left &a, i64 columns, i64 c) {
    constexpr int W = word_lanes<Math>;
    const i64 words = parts_of(a.depth, Math::group);
    for (i64 row = 0; row < a.lines; row += Left::is_along ? 1 : W) {
        Totals<Math> added{};
        for (i64 word = 0; word < words; word += Left::is_along ? W : 1) {
            const auto left =
                Left::is_along ? edge_words<Math>(a, row, word) : edge_words<Math>(a, word, row);
            Math::multiply_add(added, left, Words<Math>{});
        }
        if (Left::is_along) {
            added[0] = fold_lanes(added, [](auto x, auto y) { return x + y; });
        }
        for (i64 i = 0; i < at_most(a.lines - row, Left::is_along ? 1 : W); ++i) {
            for_each_vector<W>(
                columns, NINETOOTHED_BODY(column, count) {
                    const i64 address = c + ((row + i) * N + column) * sizeof(i32);
                    store_contiguous(address, load_contiguous<i32, W>(address, count) - added[i],
                                     count);
                });
        }
    }
}

// It goes on to the end of a vector.
template <class Math, int N>
NINETOOTHED_INLINE void clear_rows(const Result &c, i64 first) {
    constexpr int W = word_lanes<Math>;
    for (i64 row = first; row < c.rows; ++row) {
        for (i64 column = 0; column < c.columns; column += W) {
            store_contiguous(c.address + (row * N + column) * word_bytes<Math>, Totals<Math>{},
                             smaller(N, W));
        }
    }
}

constexpr int column_unit = 32;

// c lies in a dense block of `M` by `N`. `MayBeFew` compiles the code for few rows.
// The order of a sum depends on the rows and the depth. It stays the same if the columns are shared
// out among tiles at multiples of `column_unit`, as _variants/cpu_tiles.py does among threads.
template <class Math, int M, int N, bool MayBeFew, class Left, class Right>
NINETOOTHED_INLINE void multiply(const Left &given_a, const Right &given_b, const Result &result,
                                 bool adds, i64 workspace, i64 next, Stream *const *streams) {
    using Total = typename Math::Total;
    constexpr int W = word_lanes<Math>;
    constexpr bool has_few = MayBeFew && !is_last_resort;
    constexpr bool has_along = has_few && Left::is_along && Right::is_along && sizeof(Total) == 4;
    constexpr bool has_across = has_few && !Right::is_along;
    // Only tiles as large as those that the compiler chooses get this, since it is more to compile.
    constexpr bool has_few_columns = has_few && Left::is_along && M >= 256 && N >= 256 &&
                                     sizeof(Total) == 4 && Math::right_offset == 0;
    const auto [c, rows, columns] = result;
    const Left whole_a = given_a.part(0, rows, 0, given_a.depth);
    const Right whole_b = given_b.part(0, columns, 0, given_b.depth);
    const i64 depth = at_most(whole_a.depth, whole_b.depth);
    const Left a = whole_a.part(0, M, 0, depth);
    const Right b = whole_b.part(0, N, 0, depth);
    const bool is_empty = a.lines == 0 || b.lines == 0 || depth == 0;
    // Summing the lanes of each element costs as much for two rows as copying a vector of b.
    const i64 vectors = parts_of(depth, W * Math::group);
    const bool is_few = (has_along && (M <= 4 || a.lines <= at_most(2 * vectors, 16))) ||
                        (has_across && (M <= 8 || a.lines <= few_lines));
    const i64 ragged = b.lines % column_unit;
    const i64 few_columns =
        has_few_columns && !is_few && ragged <= at_most(vectors / 2, few_lines) ? ragged : 0;
    if (!adds) {
        adds = is_empty || is_few || b.lines - few_columns < columns;
        clear_rows<Math, N>(result, adds ? 0 : a.lines);
    }
    if (!is_empty) {
        if (!is_few) {
            const i64 split = b.lines - few_columns;
            multiply_by_panels<Math, M, N>(a, b.part(0, split, 0, depth), c, adds, workspace, next,
                                           streams);
            if constexpr (has_few_columns) {
                multiply_few_columns<Math, N>(a, b.part(split, N, 0, few_columns ? depth : 0),
                                              c + split * sizeof(Total), workspace);
            }
        } else if constexpr (has_along) {
            multiply_along<Math, smaller(M, 4)>(a, b, {c, N, 1}, next, streams);
        } else if constexpr (has_across) {
            multiply_across<Math, M, N>(a, b, c, workspace, next, streams);
        }
        if constexpr (Math::right_offset != 0) {
            // Tiles also multiply the zeros that fill them up.
            const i64 tile =
                is_few ? has_along ? 1 : tile_vectors<Math, N> * W : narrowest_tile<Math, N> * W;
            remove_offset<Math, N>(a, at_most(parts_of(b.lines, tile) * tile, columns), c);
        }
    }
    if constexpr (is_float<Total>) {
        meet_zeros<Total>(whole_a, b.lines, columns, whole_b.depth, c, N, 1);
        meet_zeros<Total>(whole_b, a.lines, rows, whole_a.depth, c, 1, N);
    }
}

// It takes longer to compile than the rest of a kernel, so it is a shared routine: see kernel.hpp.
template <class Math, int M, int N, bool MayBeFew, class Left, class Right>
struct Product {
    Left a;
    Right b;
    Result c;
    bool adds;
    i64 workspace, next;
    Stream *const *streams;

    __attribute__((noinline)) static void run(const void *arguments) {
        const Product &x = *static_cast<const Product *>(arguments);
        multiply<Math, M, N, MayBeFew>(x.a, x.b, x.c, x.adds, x.workspace, x.next, x.streams);
    }
};

// c = a @ b, or c += a @ b. `own` learns how b moves from one call to the next. The other streams
// are those of operands that were copied, whose next tiles are fetched meanwhile.
template <class Math, int M, int N, bool MayBeFew, class Left, class Right, class... Streams>
NINETOOTHED_INLINE void dot(const Left &a, const Right &b, const Result &c, bool adds,
                            i64 workspace, Stream &own, Streams &...others) {
    Stream *const streams[] = {&others..., nullptr};
    const i64 next = expect(own, b.address, b.stretches() * b.pitch);
    const Product<Math, M, N, MayBeFew, Left, Right> product{a,         b,    c,      adds,
                                                             workspace, next, streams};
    product.run(&product);
}

// Mentions buffers, so that their place in scratch is not given to others before now.
template <class... Addresses>
NINETOOTHED_INLINE void keep(Addresses...) {}

// The product that a loop of `c += a @ b` still owes. While each turn's operands carry on where the
// last ones ended, they only make it deeper. So it is done at once, whatever the blocks' depth.
template <class Left, class Right>
struct Chain {
    bool adds;
    Left a{};
    Right b{};
};

template <class O>
NINETOOTHED_INLINE bool carries_on(const O &earlier, const O &later) {
    return later.address == earlier.at(0, earlier.depth) && later.pitch == earlier.pitch &&
           later.lines == earlier.lines;
}

template <class Math, int M, int N, bool MayBeFew, class Left, class Right, class... Streams>
NINETOOTHED_INLINE void dot_chain(Chain<Left, Right> &chain, const Result &c, i64 workspace,
                                  Stream &own, Streams &...others) {
    if (!chain.adds || chain.a.depth != 0 || chain.b.depth != 0) {
        Stream *const streams[] = {&others..., nullptr};
        const Left a = chain.a;
        const Right b = chain.b;
        const i64 next = expect(own, b.address, b.at(b.lines, 0) - b.address);
        const Product<Math, M, N, MayBeFew, Left, Right> product{
            a, b, c, chain.adds, workspace, next, streams};
        product.run(&product);
        chain = {true};
    }
}

// One turn. Operands that are not `lasting` are copies, which the next turn overwrites.
template <class Math, int M, int N, bool MayBeFew, class Left, class Right, class... Streams>
NINETOOTHED_INLINE void dot_later(Chain<Left, Right> &chain, const Left &a, const Right &b,
                                  bool lasting, const Result &c, i64 workspace, Stream &own,
                                  Streams &...others) {
    if (chain.a.depth == chain.b.depth && carries_on(chain.a, a) && carries_on(chain.b, b)) {
        chain.a.depth += a.depth;
        chain.b.depth += b.depth;
    } else {
        if (chain.a.depth != 0 || chain.b.depth != 0) {
            dot_chain<Math, M, N, MayBeFew>(chain, c, workspace, own, others...);
        }
        chain.a = a;
        chain.b = b;
    }
    if (!lasting) {
        dot_chain<Math, M, N, MayBeFew>(chain, c, workspace, own, others...);
    }
}

} // namespace

// The loop over the chunks of a nest. A chunk is a few whole vectors, which are its parts.
#pragma once

#include "patterns.hpp"
#include "reduce.hpp"

#define NINETOOTHED_PART(part) [&]([[maybe_unused]] auto part) __attribute__((always_inline))

namespace {

template <int I>
struct Part {
    constexpr operator i64() const { return I; }
};

template <class Body, int... I>
NINETOOTHED_INLINE void for_each_part(Indices<I...>, Body body) {
    (body(Part<I>{}), ...);
}

template <int Size, int W>
NINETOOTHED_INLINE i64 part_count() {
    return Size / W;
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_part(i64 address, i64 part) {
    return load<Vector<T, W>>(address + part * W * sizeof(T));
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_same(i64 address, i64) {
    return splat<T, W>(load<T>(address));
}

template <class V>
NINETOOTHED_INLINE void store_part(i64 address, V x, i64 part) {
    store(address + part * sizeof(V), x);
}

// The `Offsets` are in bytes, for the whole chunk. All from `Low` up to `High` may be read.
template <class T, class Stored, int W, int Low, int High, int... Offsets, int I>
NINETOOTHED_INLINE Vector<T, W> load_pattern(i64 address, Part<I>) {
    return load_lanes<T, Pattern<Stored, W, I * W, Low, High, Offsets...>>(address, UpTo<W>{});
}

template <class T, int First, T... Table, int... I>
NINETOOTHED_INLINE auto table_lanes(Indices<I...>) {
    constexpr T table[] = {Table...};
    return Vector<T, sizeof...(I)>{table[First + I]...};
}

template <class T, int W, T... Table, int I>
NINETOOTHED_INLINE Vector<T, W> table_part(Part<I>) {
    return table_lanes<T, I * W, Table...>(UpTo<W>{});
}

// A chunk fetches so many neighbouring lines, in order, and evenly over its time: a burst would
// stall the arithmetic. Each part has a slot for each line, and one slot in `Parts` is used.
// `Phase` picks that one, so that several streams do not all fetch at the same moment.
template <int Slot, int Lines, int Phase, int Parts>
NINETOOTHED_INLINE void prefetch_line(i64 address, i64 part) {
    const i64 time = part * Lines + Slot;
    if (time % Parts == Phase % Parts) {
        prefetch_near(address + time / Parts * cache_line);
        __asm__ volatile(""); // Or the compiler would gather them again.
    }
}

// One number, to which all lanes add. Four vectors take turns, so that none waits for the last.
template <Combiner C, class T, int W>
struct OneTotal {
    T identity;
    Accumulator<C, T, W> first{identity}, second{identity};
    Vector<T, W> unscaled{};
};

template <Combiner C, class T, int W>
NINETOOTHED_INLINE void accumulate(OneTotal<C, T, W> &totals, Vector<T, W> x, i64) {
    Accumulator<C, T, W> next = totals.first;
    accumulate(next, x, W);
    totals.first = totals.second;
    totals.second = next;
}

// Both go to one vector, so that each product can be fused with its addition, and they can cancel.
template <class T, int W>
NINETOOTHED_INLINE void accumulate_both(OneTotal<Combiner::Add, T, W> &totals, Vector<T, W> x,
                                        Vector<T, W> y, i64 part) {
    totals.first.older += x;
    accumulate(totals, y, part);
}

// Each `Group` lanes have one factor, so their vectors are added up before it scales them.
template <int Group, class T, int W>
NINETOOTHED_INLINE void accumulate_scaled(OneTotal<Combiner::Add, T, W> &totals, Vector<T, W> x,
                                          Vector<T, W> factor, i64 part) {
    totals.unscaled = part * W % Group == 0 ? x : totals.unscaled + x;
    if ((part + 1) * W % Group == 0) {
        accumulate(totals, totals.unscaled * factor, part);
    }
}

template <Combiner C, class T, int W>
NINETOOTHED_INLINE T total_of(const OneTotal<C, T, W> &totals) {
    Accumulator<C, T, W> both = totals.first;
    both.older = combine<C>(both.older, totals.second.older);
    both.newer = combine<C>(both.newer, totals.second.newer);
    both.has_number |= totals.second.has_number;
    return total_of(both);
}

// A total for each lane of a chunk, or if `Size` is `W`, of one of its parts.
template <Combiner C, class T, int W, int Size>
struct LaneTotals {
    static constexpr int count = Size / W;
    Vector<T, W> parts[count];

    NINETOOTHED_INLINE explicit LaneTotals(T identity) {
        for_each_part(UpTo<count>{}, NINETOOTHED_PART(i) { parts[i] = splat<T, W>(identity); });
    }

    // Unlike an `Accumulator`'s, these totals may be NaN.
    static NINETOOTHED_INLINE Vector<T, W> combined(Vector<T, W> total, Vector<T, W> x) {
        if constexpr (C == Combiner::Minnum) {
            return minnum(total, x);
        } else if constexpr (C == Combiner::Maxnum) {
            return maxnum(total, x);
        } else {
            return combine<C>(total, x);
        }
    }
};

template <Combiner C, class T, int W, int Size>
NINETOOTHED_INLINE void accumulate(LaneTotals<C, T, W, Size> &totals, Vector<T, W> x, i64 part) {
    auto &total = totals.parts[Size == W ? 0 : part];
    total = totals.combined(total, x);
}

template <Combiner C, class T, int W, int Size>
NINETOOTHED_INLINE void load_totals(LaneTotals<C, T, W, Size> &totals, i64 address, i64 first) {
    for_each_part(
        UpTo<Size / W>{},
        NINETOOTHED_PART(i) { totals.parts[i] = load_part<T, W>(address, first + i); });
}

template <Combiner C, class T, int W, int Size>
NINETOOTHED_INLINE void store_totals(LaneTotals<C, T, W, Size> &totals, i64 address, i64 first) {
    for_each_part(
        UpTo<Size / W>{}, NINETOOTHED_PART(i) { store_part(address, totals.parts[i], first + i); });
}

template <Combiner C, class T, int W, int Size>
NINETOOTHED_INLINE void add_totals(LaneTotals<C, T, W, Size> &totals, i64 address, i64 first) {
    for_each_part(
        UpTo<Size / W>{}, NINETOOTHED_PART(i) {
            const auto earlier = load_part<T, W>(address, first + i);
            store_part(address, totals.combined(earlier, totals.parts[i]), first + i);
        });
}

} // namespace

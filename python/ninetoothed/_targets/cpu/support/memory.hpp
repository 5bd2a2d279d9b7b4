// Loads and stores of vectors. Each touches only its first `count` lanes, and of those only the
// ones that its mask allows. A load leaves zeros in the lanes past the count.
#pragma once

#include "kernel.hpp"

#define NINETOOTHED_BODY(offset, count)                                                            \
    [&]([[maybe_unused]] i64 offset, [[maybe_unused]] i64 count) __attribute__((always_inline))

namespace {

// The body is inlined twice, and in the main loop its count is a constant. With `InFours` a loop
// of four more copies comes first, for a body that is hardly longer than the loop's own test.
template <int W, bool InFours = false, class Body>
NINETOOTHED_INLINE void for_each_vector(i64 length, Body body) {
    const i64 rest = length & (W - 1), fours = InFours ? length & -(4 * W) : 0;
    if constexpr (InFours) {
        for (i64 offset = 0; offset < fours; offset += 4 * W) {
            body(offset, W);
            body(offset + W, W);
            body(offset + 2 * W, W);
            body(offset + 3 * W, W);
        }
    }
    for (i64 offset = fours; offset < length - rest; offset += W) {
        body(offset, W);
    }
    if (rest != 0) {
        body(length - rest, rest);
    }
}

// A sanitizer cannot see into assembly.
#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define NINETOOTHED_SANITIZED
#endif
#elif defined(__SANITIZE_ADDRESS__)
#define NINETOOTHED_SANITIZED
#endif

#if defined(__AVX512F__) && !defined(NINETOOTHED_SANITIZED)
template <class V>
constexpr bool has_byte_masks = sizeof(V) >= 16;
#else
template <class V>
constexpr bool has_byte_masks = false;
#endif
#if defined(__AVX2__) && !defined(NINETOOTHED_SANITIZED)
template <class V>
constexpr bool has_word_masks = sizeof(V) >= 16 && width<V> >= 4;
#else
template <class V>
constexpr bool has_word_masks = false;
#endif

template <class V>
NINETOOTHED_INLINE auto first_lanes(i64 count) {
    return lane_numbers<Signed<V>>(UpTo<lanes<V>>{}) < Signed<V>(count);
}

template <class V>
NINETOOTHED_INLINE auto &bytes_at(i64 address) {
    return *reinterpret_cast<char (*)[sizeof(V)]>(address);
}

// Out of line, the scalar loops are compiled once for each type, and not once for each access.
template <class V>
__attribute__((noinline)) V load_each(i64 address, i64 stride, i64 count) {
    V x{};
    for (i64 i = 0; i < count; ++i) {
        x[i] = load<Element<V>>(address + i * stride);
    }
    return x;
}

template <class V>
__attribute__((noinline)) void store_each(i64 address, i64 stride, V x, i64 count) {
    for (i64 i = 0; i < count; ++i) {
        store(address + i * stride, x[i]);
    }
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_contiguous(i64 address, i64 count) {
    using V = Vector<T, W>;
    V x;
    if (count == W) {
        x = load<V>(address);
    } else if constexpr (has_byte_masks<V>) {
        [[maybe_unused]] const u64 mask = (u64(1) << count * sizeof(T)) - 1;
        NINETOOTHED_X86("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(bytes_at<V>(address)),
                        "Yk"(mask));
    } else if constexpr (has_word_masks<V>) {
        NINETOOTHED_X86("vmaskmovps %1, %2, %0" : "=x"(x) : "m"(bytes_at<V>(address)),
                        "x"(first_lanes<V>(count)));
    } else {
        x = load_each<V>(address, sizeof(T), count);
    }
    return x;
}

template <class V>
NINETOOTHED_INLINE void store_contiguous(i64 address, V x, i64 count) {
    if (count == lanes<V>) {
        store(address, x);
    } else if constexpr (has_byte_masks<V>) {
        [[maybe_unused]] const u64 mask = (u64(1) << count * width<V>)-1;
        NINETOOTHED_X86("vmovdqu8 %1, %0%{%2%}" : "+m"(bytes_at<V>(address)) : "v"(x), "Yk"(mask));
    } else if constexpr (has_word_masks<V>) {
        NINETOOTHED_X86("vmaskmovps %1, %2, %0" : "+m"(bytes_at<V>(address)) : "x"(x),
                        "x"(first_lanes<V>(count)));
    } else {
        store_each(address, width<V>, x, count);
    }
}

template <class T, int... I>
NINETOOTHED_INLINE auto load_all(i64 address, i64 stride, Indices<I...>) {
    return Vector<T, sizeof...(I)>{load<T>(address + I * stride)...};
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_strided(i64 address, i64 stride, i64 count) {
    if (stride == sizeof(T)) {
        return load_contiguous<T, W>(address, count);
    }
    if (count == W) {
        return load_all<T>(address, stride, UpTo<W>{});
    }
    return load_each<Vector<T, W>>(address, stride, count);
}

// The second vector starts at the first one's last lane, so that neither reads past the end.
template <int W>
struct Alternate {
    static constexpr int at(int lane) { return 2 * lane + (2 * lane >= W); }
};

// Every second element, as windows with a stride of 2 take them. Those between are read too.
template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_alternate(i64 address, i64 count) {
    using V = Vector<T, W>;
    const i64 span = 2 * count - 1;
    V x{};
    if (span <= W) {
        x = shuffle<Alternate<W>>(load_contiguous<T, W>(address, span), x, UpTo<W>{});
    } else {
        const V rest = load_contiguous<T, W>(address + (W - 1) * sizeof(T), span - (W - 1));
        x = shuffle<Alternate<W>>(load<V>(address), rest, UpTo<W>{});
    }
    return x;
}

template <class V>
NINETOOTHED_INLINE void store_strided(i64 address, i64 stride, V x, i64 count) {
    if (stride == width<V>) {
        store_contiguous(address, x, count);
    } else {
        store_each(address, stride, x, count);
    }
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_masked(i64 address, i64 stride, Vector<bool, W> mask,
                                            Vector<T, W> x, i64 count) {
    if (!any_lane(~mask)) {
        return load_strided<T, W>(address, stride, count);
    }
    for (i64 i = 0; i < count; ++i) {
        if (mask[i]) {
            x[i] = load<T>(address + i * stride);
        }
    }
    return x;
}

template <class M, class V>
NINETOOTHED_INLINE void store_masked(i64 address, i64 stride, M mask, V x, i64 count) {
    if (!any_lane(~mask)) {
        return store_strided(address, stride, x, count);
    }
    for (i64 i = 0; i < count; ++i) {
        if (mask[i]) {
            store(address + i * stride, x[i]);
        }
    }
}

template <class T, int W>
NINETOOTHED_INLINE Vector<T, W> load_scattered(Vector<i64, W> addresses, Vector<bool, W> mask,
                                               Vector<T, W> x, i64 count) {
    for (i64 i = 0; i < count; ++i) {
        if (mask[i]) {
            x[i] = load<T>(addresses[i]);
        }
    }
    return x;
}

template <class A, class M, class V>
NINETOOTHED_INLINE void store_scattered(A addresses, M mask, V x, i64 count) {
    for (i64 i = 0; i < count; ++i) {
        if (mask[i]) {
            store(addresses[i], x[i]);
        }
    }
}

} // namespace

// Loads a vector whose lanes lie at offsets that are known when it is compiled. Whole windows of
// memory are loaded and shuffled, so `w[k // 2]` and `x[2 * k]` take an instruction or two.
#pragma once

#include "arithmetic.hpp"
#include "memory.hpp"

namespace {

// `W` of the `Offsets`, from the `First` on. The bytes from `Low` up to `High` may be read.
template <class T, int W, int First, int Low, int High, int... Offsets>
struct Pattern {
    using Stored = T;
    static constexpr int size = sizeof(T), low = Low, high = High;
    static constexpr int offsets[sizeof...(Offsets)] = {Offsets...};

    static constexpr int at(int lane) { return offsets[First + lane]; }

    // The first element that starts at `from` or later, or else `high`.
    static constexpr int next(int from) {
        int found = high;
        for (int lane = 0; lane < W; ++lane) {
            found = at(lane) >= from ? smaller(found, at(lane)) : found;
        }
        return found;
    }

    // The end of the last element that ends by `limit`.
    static constexpr int end(int limit) {
        int found = low;
        for (int lane = 0; lane < W; ++lane) {
            found = at(lane) + size <= limit && at(lane) + size > found ? at(lane) + size : found;
        }
        return found;
    }

    // Within each `run` lanes.
    static constexpr bool has_step(int step, int run = W) {
        for (int lane = 0; lane < W; ++lane) {
            if (at(lane) != at(lane - lane % run) + lane % run * step) {
                return false;
            }
        }
        return true;
    }

    static constexpr bool is_aligned() {
        for (int lane = 0; lane < W; ++lane) {
            if ((at(lane) - low) % size != 0) {
                return false;
            }
        }
        return (high - low) % size == 0;
    }
};

// Two windows as large as the vector. Where it can, it picks those that a neighbour would pick.
template <class P, int Bytes>
struct TwoWindows {
    static constexpr int least = P::next(P::low), shared = least - (least - P::low) % Bytes;
    static constexpr int first =
        smaller(shared + 2 * Bytes >= P::end(P::high) ? shared : least, P::high - Bytes);
    static constexpr int second = smaller(first + Bytes, P::high - Bytes);
    static constexpr bool suffice =
        P::is_aligned() && first >= P::low && second + Bytes >= P::end(P::high);

    static constexpr int at(int lane) {
        return (P::at(lane) < first + Bytes ? P::at(lane) - first : P::at(lane) - second + Bytes) /
               P::size;
    }
};

// A window of at most 16 bytes, which holds the element at `From` and as many more as it can.
template <class P, int From>
struct SmallWindow {
    static constexpr int find_size() {
        int bytes = P::size;
        while (From + bytes < P::end(From + 16) && 2 * bytes <= P::high - P::low) {
            bytes *= 2;
        }
        return bytes;
    }
    static constexpr int size = find_size(), start = smaller(From, P::high - size);
    static constexpr int next = P::next(start + size - P::size + 1);

    // For `vpshufb`, in lanes of `Width` bytes. A number with a sign goes to the top of its lane.
    template <int Width>
    static constexpr i8 control(int byte) {
        const int offset = P::at(byte / Width);
        const int place = byte % Width - (typename P::Stored(-1) < 0 ? Width - P::size : 0);
        const bool is_here = offset >= From && offset < next && place >= 0 && place < P::size;
        return is_here ? offset - start + place : -1;
    }
};

template <class P, int From, int Width, int... Byte>
NINETOOTHED_INLINE auto shuffle_windows(i64 address, Indices<Byte...> bytes) {
    using Window = SmallWindow<P, From>;
    using Bytes = Vector<i8, sizeof...(Byte)>;
    Bytes x;
    if constexpr (Window::size < 16) {
        using Whole = typename Integers<Window::size>::Signed;
        x = Bytes(splat<Whole, sizeof x / Window::size>(load<Whole>(address + Window::start)));
    } else {
#if defined(NINETOOTHED_SANITIZED)
        const auto window = load<Vector<i8, 16>>(address + Window::start);
#else
        const auto &window = bytes_at<Vector<i8, 16>>(address + Window::start);
#endif
        if constexpr (sizeof x == 16) {
            __builtin_memcpy(&x, &window, 16);
        } else if constexpr (vector_bytes == 32) {
            NINETOOTHED_X86("vbroadcasti128 %1, %0" : "=x"(x) : "m"(window));
        } else {
            NINETOOTHED_X86("vbroadcasti32x4 %1, %0" : "=v"(x) : "m"(window));
        }
    }
    constexpr Bytes control{Window::template control<Width>(Byte)...};
    NINETOOTHED_X86("vpshufb %2, %1, %0" : "=v"(x) : "v"(x), NINETOOTHED_ANYWHERE(control));
    if constexpr (Window::next < P::high) {
        x |= shuffle_windows<P, Window::next, Width>(address, bytes);
    }
    return x;
}

// The even or the odd words of 64 bytes. AVX2 is slow to shuffle across the halves of a vector, so
// each half is loaded where it is needed.
template <bool IsOdd, class V>
NINETOOTHED_INLINE V every_second_word(i64 address) {
    using Half = Vector<i32, 4>;
    V a, b, x;
    NINETOOTHED_X86("vinsertf128 $1, %2, %t1, %0" : "=x"(a) : "x"(load<Half>(address)),
                    NINETOOTHED_ANYWHERE(load<Half>(address + 32)));
    NINETOOTHED_X86("vinsertf128 $1, %2, %t1, %0" : "=x"(b) : "x"(load<Half>(address + 16)),
                    NINETOOTHED_ANYWHERE(load<Half>(address + 48)));
    NINETOOTHED_X86("vshufps %3, %2, %1, %0" : "=x"(x) : "x"(a), "x"(b), "n"(IsOdd ? 0xdd : 0x88));
    return x;
}

// Each 16 bytes of the vector lie together in memory.
template <class V, class P>
NINETOOTHED_INLINE V load_pieces(i64 address) {
    const auto piece = [&](int i) __attribute__((always_inline)) {
        return load<Vector<i32, 4>>(address + P::at(i * 16 / P::size));
    };
    V x;
    if constexpr (vector_bytes == 32) {
        NINETOOTHED_X86("vinserti128 $1, %2, %t1, %0" : "=x"(x) : "x"(piece(0)),
                        NINETOOTHED_ANYWHERE(piece(1)));
    } else {
        NINETOOTHED_X86("vinserti32x4 $1, %2, %g1, %0" : "=v"(x) : "v"(piece(0)),
                        NINETOOTHED_ANYWHERE(piece(1)));
        NINETOOTHED_X86("vinserti32x4 $2, %1, %0, %0" : "+v"(x) : NINETOOTHED_ANYWHERE(piece(2)));
        NINETOOTHED_X86("vinserti32x4 $3, %1, %0, %0" : "+v"(x) : NINETOOTHED_ANYWHERE(piece(3)));
    }
    return x;
}

// `T` is the type that is stored, or a wider integer.
template <class T, class P, int... Lane>
NINETOOTHED_INLINE auto load_lanes(i64 address, Indices<Lane...> lanes) {
    using Stored = typename P::Stored;
    constexpr int W = sizeof...(Lane);
    using V = Vector<T, W>;
    using Narrow = Vector<Stored, W>;
    using Windows = TwoWindows<P, sizeof(Narrow)>;
    constexpr int least_shuffled = vector_bytes == 64 ? 2 : 4;
    constexpr bool is_wide = P::size >= least_shuffled && P::end(P::high) - P::next(P::low) > 16;
    if constexpr (P::has_step(0)) {
        return splat<T, W>(load<Stored>(address + P::at(0)));
    } else if constexpr (P::has_step(P::size)) {
        return convert<T>(load<Narrow>(address + P::at(0)));
    } else if constexpr (has_avx2 && sizeof(Narrow) == vector_bytes &&
                         P::has_step(P::size, 16 / P::size)) {
        return load_pieces<V, P>(address);
    } else if constexpr (vector_bytes == 32 && W == 8 && P::size == 4 && P::has_step(8) &&
                         Windows::suffice && Windows::second == Windows::first + 32) {
        return every_second_word<P::at(0) != Windows::first, V>(address + Windows::first);
    } else if constexpr (Windows::suffice && sizeof(Narrow) >= 16 && (is_wide || !has_avx2)) {
        return convert<T>(shuffle<Windows>(load<Narrow>(address + Windows::first),
                                           load<Narrow>(address + Windows::second), lanes));
    } else if constexpr (fills_avx_register<V>) {
        const V x = V(shuffle_windows<P, P::next(P::low), sizeof(T)>(address, UpTo<sizeof(V)>{}));
        if constexpr (sizeof(T) > P::size && Stored(-1) < 0) {
            return x >> 8 * int(sizeof(T) - P::size);
        } else {
            return x;
        }
    } else {
        return V{T(load<Stored>(address + P::at(Lane)))...};
    }
}

} // namespace

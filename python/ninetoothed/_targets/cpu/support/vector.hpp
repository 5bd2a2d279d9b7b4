// Vectors on the compiler's own extension. A vector of one lane is a plain scalar, so each function
// in these headers serves both. They include nothing, because the standard headers take ten times
// as long to compile as a kernel does.
#pragma once

#define NINETOOTHED_INLINE inline __attribute__((always_inline))
#define NINETOOTHED_UNROLL _Pragma("GCC unroll 16")
// An operand of an instruction that may be in memory. Given that choice, Clang always puts it
// there.
#if defined(__clang__)
#define NINETOOTHED_ANYWHERE "v"
#else
#define NINETOOTHED_ANYWHERE "vm"
#endif

// One program may hold copies for several instruction sets, which the linker must not merge.
namespace {

using i8 = __INT8_TYPE__;
using i16 = __INT16_TYPE__;
using i32 = __INT32_TYPE__;
using i64 = __INT64_TYPE__;
using u8 = __UINT8_TYPE__;
using u16 = __UINT16_TYPE__;
using u32 = __UINT32_TYPE__;
using u64 = __UINT64_TYPE__;
using f32 = float;
using f64 = double;

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

constexpr int smaller(int a, int b) {
    return a < b ? a : b;
}

template <int Bytes>
struct Integers;
template <>
struct Integers<1> {
    using Signed = i8;
    using Unsigned = u8;
};
template <>
struct Integers<2> {
    using Signed = i16;
    using Unsigned = u16;
};
template <>
struct Integers<4> {
    using Signed = i32;
    using Unsigned = u32;
};
template <>
struct Integers<8> {
    using Signed = i64;
    using Unsigned = u64;
};

template <class T, int N>
struct VectorOf {
    typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
    using Type = T;
};
template <>
struct VectorOf<bool, 1> {
    using Type = bool;
};
// A mask fills a register, whatever it was that was compared.
template <int N>
struct VectorOf<bool, N> : VectorOf<typename Integers<vector_bytes / N>::Signed, N> {};
template <class T, int N>
using Vector = typename VectorOf<T, N>::Type;

template <class T>
T copy_of(T value);
template <class V, class = void>
struct ElementOf {
    using Type = V;
};
template <class V>
struct ElementOf<V, decltype(void(V{}[0]))> {
    using Type = decltype(copy_of(V{}[0]));
};
template <class V>
using Element = typename ElementOf<V>::Type;
template <class V>
constexpr int width = sizeof(Element<V>);
template <class V>
constexpr int lanes = sizeof(V) / width<V>;
template <class V>
constexpr bool is_float = Element<V>(0.5) != 0;
template <class T, class V>
using Like = Vector<T, lanes<V>>;
template <class V>
using Signed = typename Integers<width<V>>::Signed;
template <class V>
using Unsigned = typename Integers<width<V>>::Unsigned;

// Assembly for one kind of processor. Clang would check it even in a branch that is discarded.
#if defined(__x86_64__)
#define NINETOOTHED_X86 __asm__
#else
#define NINETOOTHED_X86(...)
#endif

#if defined(__aarch64__)
#define NINETOOTHED_NEON __asm__
template <class V>
constexpr bool fills_neon_register = sizeof(V) == 16 && lanes<V> > 1;
#else
#define NINETOOTHED_NEON(...)
template <class V>
constexpr bool fills_neon_register = false;
#endif

// Otherwise GCC may load a vector again for each use, or work on a repeated number as a scalar.
template <class V>
NINETOOTHED_INLINE V in_register(V x) {
    NINETOOTHED_X86("" : "+v"(x));
    return x;
}

template <int... I>
struct Indices {};
#if defined(__clang__)
template <class T, T... I>
struct Sequence {
    using Type = Indices<I...>;
};
template <int N>
using UpTo = typename __make_integer_seq<Sequence, int, N>::Type;
#else
template <int N>
using UpTo = Indices<__integer_pack(N)...>;
#endif

template <class T, class V>
NINETOOTHED_INLINE Like<T, V> bitcast(V x) {
    return __builtin_bit_cast(Like<T, V>, x);
}

template <class V>
NINETOOTHED_INLINE auto as_unsigned(V x) {
    return bitcast<Unsigned<V>>(x);
}

// GCC would widen each half of such a vector by itself, and in two steps.
#if defined(__AVX2__) && !defined(__clang__)
template <class T, class V>
constexpr bool widens_at_once = !is_float<V> && sizeof(T) == 4 && width<V> < 4 && lanes<V> >= 8;
#else
template <class T, class V>
constexpr bool widens_at_once = false;
#endif

template <class V>
NINETOOTHED_INLINE Like<i32, V> widen_at_once([[maybe_unused]] V x) {
    Like<i32, V> wide;
    if constexpr (width<V> == 1 && Element<V>(-1) < 0) {
        NINETOOTHED_X86("vpmovsxbd %1, %0" : "=v"(wide) : "vm"(x));
    } else if constexpr (width<V> == 1) {
        NINETOOTHED_X86("vpmovzxbd %1, %0" : "=v"(wide) : "vm"(x));
    } else if constexpr (Element<V>(-1) < 0) {
        NINETOOTHED_X86("vpmovsxwd %1, %0" : "=v"(wide) : "vm"(x));
    } else {
        NINETOOTHED_X86("vpmovzxwd %1, %0" : "=v"(wide) : "vm"(x));
    }
    return wide;
}

// As a cast does it, lane by lane.
template <class T, class V>
NINETOOTHED_INLINE Like<T, V> convert(V x) {
    if constexpr (lanes<V> == 1) {
        return static_cast<T>(x);
    } else if constexpr (widens_at_once<T, V>) {
        return __builtin_convertvector(widen_at_once(x), Like<T, V>);
    } else if constexpr (!is_float<V> && sizeof(T) > 2 * width<V>) {
        // GCC vectorizes only conversions that at most double or halve the width.
        using Wider = Integers<2 * width<V>>;
        if constexpr (Element<V>(-1) < 0) {
            return convert<T>(convert<typename Wider::Signed>(x));
        } else {
            return convert<T>(convert<typename Wider::Unsigned>(x));
        }
    } else if constexpr (!is_float<V> && !is_float<T> && 2 * sizeof(T) < width<V>) {
        return convert<T>(convert<typename Integers<width<V> / 2>::Signed>(x));
    } else {
        return __builtin_convertvector(x, Like<T, V>);
    }
}

template <class T, int N>
NINETOOTHED_INLINE Vector<T, N> splat(T x) {
    if constexpr (N == 1) {
        return x;
    } else if constexpr (__is_same(T, bool)) {
        return Vector<T, N>{} - Element<Vector<T, N>>(x);
    } else {
        return x - Vector<T, N>{}; // Unlike adding zero, this keeps the sign of -0.
    }
}

template <class V>
NINETOOTHED_INLINE V all_of(Element<V> x) {
    return splat<Element<V>, lanes<V>>(x);
}

template <class T, int... I>
NINETOOTHED_INLINE auto lane_numbers(Indices<I...>) {
    return Vector<T, sizeof...(I)>{T(I)...};
}

template <int N, class T>
NINETOOTHED_INLINE Vector<T, N> ramp(T first, T step) {
    return first + step * lane_numbers<T>(UpTo<N>{});
}

// The result of a comparison, as a mask.
template <class V>
NINETOOTHED_INLINE Like<bool, V> mask_of(V comparison) {
    return convert<Element<Like<bool, V>>>(comparison);
}

template <class M, class V>
NINETOOTHED_INLINE V select(M mask, V yes, V no) {
    if constexpr (lanes<V> == 1) {
        return mask ? yes : no;
    } else {
        V chosen = convert<Signed<V>>(mask) ? yes : no;
        // Even if the compiler knows the mask, it must not fuse a product with a later sum. In
        // `where(m, a * b, c) - largest`, the largest lane would then not give 0.
        if constexpr (is_float<V> && sizeof(V) >= 16 && sizeof(V) <= vector_bytes) {
            NINETOOTHED_X86("" : "+v"(chosen));
            NINETOOTHED_NEON("" : "+w"(chosen));
        }
        return chosen;
    }
}

// Lane `i` of the result is lane `Pick::at(i)` of `a` and `b` laid end to end.
template <class Pick, class V, int... I>
NINETOOTHED_INLINE V shuffle(V a, V b, Indices<I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Pick::at(I)...);
#else
    return __builtin_shuffle(a, b, Like<Signed<V>, V>{Pick::at(I)...});
#endif
}

template <int Distance>
struct Partner {
    static constexpr int at(int lane) { return lane ^ Distance; }
};

template <int Distance, class V>
NINETOOTHED_INLINE V swap_lanes(V x) {
    return shuffle<Partner<Distance>>(x, x, UpTo<lanes<V>>{});
}

template <int Distance = 1, class V, class F>
NINETOOTHED_INLINE auto fold_lanes(V x, F combine) {
    if constexpr (lanes<V> == 1) {
        return x;
    } else if constexpr (Distance == lanes<V>) {
        return x[0];
    } else {
        return fold_lanes<2 * Distance>(combine(x, swap_lanes<Distance>(x)), combine);
    }
}

template <class M>
NINETOOTHED_INLINE bool any_lane(M mask) {
    if constexpr (fills_neon_register<M>) {
        NINETOOTHED_NEON("umaxp %0.4s, %0.4s, %0.4s" : "+w"(mask));
        return __builtin_bit_cast(Vector<u64, sizeof(M) / 8>, mask)[0] != 0;
    } else {
        return fold_lanes(mask, [](M a, M b) -> M { return a | b; }) != 0;
    }
}

template <class F, class V, class... Others>
NINETOOTHED_INLINE auto per_lane(F function, V x, Others... others) {
    if constexpr (lanes<V> == 1) {
        return function(x, others...);
    } else {
        Like<decltype(function(x[0], others[0]...)), V> result{};
        for (int i = 0; i < lanes<V>; ++i) {
            result[i] = function(x[i], others[i]...);
        }
        return result;
    }
}

} // namespace

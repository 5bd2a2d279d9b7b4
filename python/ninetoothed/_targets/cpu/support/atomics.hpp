// Atomic operations, which return the old value. All acquire and release, whatever was asked for.
#pragma once

#include <time.h>

#include "formats.hpp"

namespace {

template <class T>
NINETOOTHED_INLINE Signed<T> *cell(i64 address) {
    return reinterpret_cast<Signed<T> *>(address);
}

template <class T>
NINETOOTHED_INLINE T atomic_load(i64 address) {
    return bitcast<T>(__atomic_load_n(cell<T>(address), __ATOMIC_ACQUIRE));
}

inline u64 nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return u64(now.tv_sec) * 1000000000 + now.tv_nsec;
}

template <class T>
NINETOOTHED_INLINE T atomic_exchange(i64 address, T value) {
    return bitcast<T>(
        __atomic_exchange_n(cell<T>(address), bitcast<Signed<T>>(value), __ATOMIC_ACQ_REL));
}

template <class T>
NINETOOTHED_INLINE T atomic_cas(i64 address, T expected, T value) {
    auto old = bitcast<Signed<T>>(expected);
    __atomic_compare_exchange_n(cell<T>(address), &old, bitcast<Signed<T>>(value), false,
                                __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return bitcast<T>(old);
}

template <class T, class Update>
NINETOOTHED_INLINE T atomic_update(i64 address, Update update) {
    auto old = __atomic_load_n(cell<T>(address), __ATOMIC_RELAXED);
    while (!__atomic_compare_exchange_n(cell<T>(address), &old,
                                        bitcast<Signed<T>>(T(update(bitcast<T>(old)))), true,
                                        __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {
    }
    return bitcast<T>(old);
}

template <class T>
NINETOOTHED_INLINE T atomic_add(i64 address, T value) {
    if constexpr (is_float<T>) {
        return atomic_update<T>(address, [value](T old) { return old + value; });
    } else {
        return __atomic_fetch_add(cell<T>(address), value, __ATOMIC_ACQ_REL);
    }
}

#define NINETOOTHED_ATOMIC(name, expression)                                                       \
    template <class T>                                                                             \
    NINETOOTHED_INLINE T atomic_##name(i64 address, T value) {                                     \
        return atomic_update<T>(address, [value](T old) { return expression; });                   \
    }

NINETOOTHED_ATOMIC(smin, smin(old, value))
NINETOOTHED_ATOMIC(smax, smax(old, value))
NINETOOTHED_ATOMIC(umin, umin(old, value))
NINETOOTHED_ATOMIC(umax, umax(old, value))
NINETOOTHED_ATOMIC(bit_and, old &value)
NINETOOTHED_ATOMIC(bit_or, old | value)
NINETOOTHED_ATOMIC(bit_xor, old ^ value)
NINETOOTHED_ATOMIC(add_f16, narrow_f16(widen_f16(old) + widen_f16(value)))
NINETOOTHED_ATOMIC(add_bf16, narrow_bf16(widen_bf16(old) + widen_bf16(value)))

} // namespace

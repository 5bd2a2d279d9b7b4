#include "binary/cpu/copy.hpp"

#include "cpu/level.hpp"

#include <ninetoothed/detail/binary_loop.hpp>

#include <utility>

namespace ninetoothed::binary {
namespace {

using detail::load, detail::store;

// Vectors of 16 bytes, which every processor has, are enough here to keep up with memory.
template <typename T>
struct Transposer {
    typedef T Vector __attribute__((vector_size(16)));
    static constexpr int64_t size = sizeof(T);
    static constexpr int lanes = sizeof(Vector) / size;

    template <int First, int... Lane>
    NINETOOTHED_INLINE static Vector interleave(Vector even, Vector odd,
                                                std::integer_sequence<int, Lane...>) {
#ifdef __clang__
        return __builtin_shufflevector(even, odd, (First + Lane / 2 + Lane % 2 * lanes)...);
#else
        return __builtin_shuffle(even, odd, Vector{(First + Lane / 2 + Lane % 2 * lanes)...});
#endif
    }

    // A square is transposed by shuffling its rows perfectly, once for each bit of its side.
    NINETOOTHED_INLINE static void transpose_square(char *to, int64_t to_pitch, const char *from,
                                                    int64_t from_pitch) {
        constexpr auto each_lane = std::make_integer_sequence<int, lanes>{};
        Vector rows[2][lanes];
#pragma GCC unroll 16
        for (int row = 0; row < lanes; ++row) {
            rows[0][row] = load<Vector>(from + row * from_pitch);
        }
        constexpr int rounds = __builtin_ctz(lanes);
#pragma GCC unroll 4
        for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 8
            for (int row = 0; row < lanes / 2; ++row) {
                const Vector even = rows[round % 2][row], odd = rows[round % 2][row + lanes / 2];
                rows[1 - round % 2][2 * row] = interleave<0>(even, odd, each_lane);
                rows[1 - round % 2][2 * row + 1] = interleave<lanes / 2>(even, odd, each_lane);
            }
        }
#pragma GCC unroll 16
        for (int row = 0; row < lanes; ++row) {
            store(to + row * to_pitch, rows[rounds % 2][row]);
        }
    }

    // Each column is a short run of memory, which the hardware would not fetch ahead by itself.
    [[gnu::noinline]] static void transpose(char *buffer, int64_t row_pitch, const char *array,
                                            int64_t column_pitch, Extent extent) {
        constexpr int columns_ahead = 16;
        // The last square overlaps its neighbour, so that nothing is left over.
        const auto next = [](int64_t index, int64_t end) {
            return index + lanes < end && index + 2 * lanes > end ? end - lanes : index + lanes;
        };
        for (int64_t column = 0; column < extent.columns; column = next(column, extent.columns)) {
            const char *from = array + column * column_pitch;
            for (int lane = 0; lane < lanes; ++lane) {
                const uintptr_t ahead =
                    reinterpret_cast<uintptr_t>(from) +
                    static_cast<uintptr_t>(column_pitch) * (columns_ahead + lane);
                for (uintptr_t line = ahead & -64; line < ahead + extent.rows * size; line += 64) {
                    __builtin_prefetch(reinterpret_cast<const void *>(line), 0, 2);
                }
            }
            for (int64_t row = 0; row < extent.rows; row = next(row, extent.rows)) {
                transpose_square(buffer + row * row_pitch + column * size, row_pitch,
                                 from + row * size, column_pitch);
            }
        }
    }
};

template <typename T, int Elements>
using Step = std::integral_constant<int64_t, Elements * int64_t{sizeof(T)}>;

// A step is an `int64_t`, or a `Step` that the compiler can vectorise for.
template <typename T, typename ToStep, typename FromStep>
NINETOOTHED_INLINE void copy_rows(char *__restrict to, int64_t to_row, ToStep to_step,
                                  const char *__restrict from, int64_t from_row, FromStep from_step,
                                  Extent extent) {
    for (int64_t row = 0; row < extent.rows; ++row) {
        for (int64_t column = 0; column < extent.columns; ++column) {
            store(to + row * to_row + column * to_step,
                  load<T>(from + row * from_row + column * from_step));
        }
    }
}

template <typename T>
[[gnu::noinline]] void copy_any(char *to, Pitch to_pitch, const char *from, Pitch from_pitch,
                                Extent extent) {
    // Short rows are copied a column at a time, so that the inner loop is the long one.
    if (extent.columns < extent.rows && extent.columns < 8) {
        std::swap(extent.rows, extent.columns);
        std::swap(to_pitch.row, to_pitch.column);
        std::swap(from_pitch.row, from_pitch.column);
    }
    if (to_pitch.column != sizeof(T) || from_pitch.column != sizeof(T)) {
        return copy_rows<T>(to, to_pitch.row, to_pitch.column, from, from_pitch.row,
                            from_pitch.column, extent);
    }
    for (int64_t row = 0; row < extent.rows; ++row) {
        std::memcpy(to + row * to_pitch.row, from + row * from_pitch.row,
                    extent.columns * sizeof(T));
    }
}

template <typename T>
void scatter(char *array, Pitch pitch, const char *buffer, Extent extent) {
    constexpr int64_t size = sizeof(T);
    copy_any<T>(array, pitch, buffer, {extent.columns * size, size}, extent);
}

template <typename T, int VectorBytes>
NINETOOTHED_INLINE void repeat(char *buffer, int64_t bytes, const char *element) {
    typedef T Vector __attribute__((vector_size(VectorBytes)));
    const Vector repeated = Vector{} + load<T>(element);
    for (int64_t offset = 0; offset < bytes; offset += VectorBytes) {
        std::memcpy(buffer + offset, &repeated, VectorBytes);
    }
}

// It stores vectors as wide as the kernel loads, or each load would wait for every earlier store.
template <typename T>
struct Repeat {
    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *buffer, int64_t bytes, const char *element) {
        repeat<T, Isa::vector_bytes>(buffer, bytes, element);
    }
};

template <typename T>
struct Gather {
    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *buffer, int64_t row_pitch, const char *array,
                                       const Pitch &array_pitch, Extent extent) {
        constexpr int64_t size = sizeof(T), side = Transposer<T>::lanes;
        const Pitch pitch = array_pitch;
        const auto copy_if_step_is = [&](auto step) {
            const bool applies = pitch.column == step && extent.columns >= 16;
            if (applies) {
                copy_rows<T>(buffer, row_pitch, Step<T, 1>{}, array, pitch.row, step, extent);
            }
            return applies;
        };

        if (pitch.column == 0 && extent.columns * size <= 16) {
            for (int64_t row = 0; row < extent.rows; ++row) {
                repeat<T, 16>(buffer + row * row_pitch, 16, array + row * pitch.row);
            }
        } else if (pitch.column == 0) {
            for (int64_t row = 0; row < extent.rows; ++row) {
                repeat<T, Isa::vector_bytes>(buffer + row * row_pitch, extent.columns * size,
                                             array + row * pitch.row);
            }
        } else if (pitch.row == size && extent.rows >= side && extent.columns >= side) {
            Transposer<T>::transpose(buffer, row_pitch, array, pitch.column, extent);
        } else if (!copy_if_step_is(Step<T, -1>{}) && !copy_if_step_is(Step<T, 2>{}) &&
                   !copy_if_step_is(Step<T, 3>{})) {
            copy_any<T>(buffer, {row_pitch, size}, array, pitch, extent);
        }
    }
};

template <typename T>
Copies make_copies() noexcept {
    const int level = static_cast<int>(cpu::level());
    return {detail::Levels<Gather<T>, decltype(Copies::gather)>::at(level), scatter<T>,
            detail::Levels<Repeat<T>, decltype(Copies::repeat)>::at(level)};
}

} // namespace

const Copies &find_copies(int element_size) noexcept {
    static const Copies copies[] = {make_copies<uint8_t>(), make_copies<uint16_t>(),
                                    make_copies<uint32_t>(), make_copies<uint64_t>()};
    return copies[__builtin_ctz(element_size)];
}

} // namespace ninetoothed::binary

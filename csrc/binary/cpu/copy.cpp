// Vectors of 16 bytes, which every processor has, are enough here to keep up with memory.
#include "binary/cpu/copy.hpp"

#include <ninetoothed/detail/elements.hpp>

#include <utility>

namespace ninetoothed::binary {
namespace {

using detail::load, detail::store;

template <typename T>
struct Copier {
    typedef T Vector __attribute__((vector_size(copy_overshoot)));
    static constexpr int64_t size = sizeof(T);
    static constexpr int lanes = sizeof(Vector) / size;

    static void fill(char *buffer, int64_t bytes, const char *element) {
        const Vector repeated = Vector{} + load<T>(element);
        for (int64_t offset = 0; offset < bytes; offset += sizeof(Vector)) {
            store(buffer + offset, repeated);
        }
    }

    NINETOOTHED_INLINE static void copy_line(char *__restrict to, int64_t to_step,
                                             const char *__restrict from, int64_t from_step,
                                             int64_t count) {
#pragma GCC unroll 4
        for (int64_t index = 0; index < count; ++index) {
            store(to + index * to_step, load<T>(from + index * from_step));
        }
    }

    [[gnu::noinline]] static void copy(char *to, Pitch to_pitch, const char *from, Pitch from_pitch,
                                       Extent extent) {
        // Short rows are copied a column at a time, so that the inner loop is the long one.
        if (extent.columns < extent.rows && extent.columns < 8) {
            std::swap(extent.rows, extent.columns);
            std::swap(to_pitch.row, to_pitch.column);
            std::swap(from_pitch.row, from_pitch.column);
        }
        const int64_t step = to_pitch.column == size ? from_pitch.column : 0;
        for (int64_t row = 0; row < extent.rows; ++row) {
            char *to_row = to + row * to_pitch.row;
            const char *from_row = from + row * from_pitch.row;
            // The compiler vectorises the common steps, once it knows them.
            if (step == size) {
                std::memcpy(to_row, from_row, extent.columns * size);
            } else if (step == -size) {
                copy_line(to_row, size, from_row, -size, extent.columns);
            } else if (step == 2 * size) {
                copy_line(to_row, size, from_row, 2 * size, extent.columns);
            } else {
                copy_line(to_row, to_pitch.column, from_row, from_pitch.column, extent.columns);
            }
        }
    }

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
    static void transpose(char *buffer, int64_t row_pitch, const char *array, int64_t column_pitch,
                          Extent extent) {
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

    static void gather(char *buffer, int64_t row_pitch, const char *array, Pitch pitch,
                       Extent extent) {
        if (pitch.column == 0) {
            for (int64_t row = 0; row < extent.rows; ++row) {
                fill(buffer + row * row_pitch, extent.columns * size, array + row * pitch.row);
            }
        } else if (pitch.row == size && extent.rows >= lanes && extent.columns >= lanes) {
            transpose(buffer, row_pitch, array, pitch.column, extent);
        } else {
            copy(buffer, {row_pitch, size}, array, pitch, extent);
        }
    }
};

template <typename Action>
void with_copier(int element_size, Action action) {
    switch (element_size) {
    case 1:
        return action(Copier<uint8_t>{});
    case 2:
        return action(Copier<uint16_t>{});
    case 4:
        return action(Copier<uint32_t>{});
    default:
        return action(Copier<uint64_t>{});
    }
}

} // namespace

void gather(char *buffer, int64_t row_pitch, const char *array, Pitch pitch, Extent extent,
            int element_size) noexcept {
    with_copier(element_size,
                [&](auto copier) { copier.gather(buffer, row_pitch, array, pitch, extent); });
}

void scatter(char *array, Pitch pitch, const char *buffer, Extent extent,
             int element_size) noexcept {
    const Pitch dense = {extent.columns * element_size, element_size};
    with_copier(element_size,
                [&](auto copier) { copier.copy(array, pitch, buffer, dense, extent); });
}

void fill(char *buffer, int64_t bytes, const char *element, int element_size) noexcept {
    with_copier(element_size, [&](auto copier) { copier.fill(buffer, bytes, element); });
}

} // namespace ninetoothed::binary

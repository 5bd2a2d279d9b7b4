#include "binary/cpu/schedule.hpp"

#include "binary/cpu/streaming.hpp"
#include "binary/types.hpp"

#include <algorithm>
#include <cstdlib>

namespace ninetoothed::binary {
namespace {

// With nothing in a buffer, a tile is only the unit that threads share.
constexpr int64_t direct_tile_elements = 8192;

// A row of fewer elements is not worth a call of the kernel.
constexpr int64_t short_row = 16;

constexpr int64_t cache_line = 64;

// Less than this is likely to be near at hand, where prefetching only gets in the way.
constexpr int64_t least_prefetched_bytes = 16 << 20;

// Arrays of more elements may be large enough to prefetch and to stream.
constexpr int64_t longest_single_run = 1 << 19;

Kernel find_kernel(NineToothedBinaryOp op, int dtype, cpu::Level level) noexcept {
    if (is_comparison(op)) {
        return find_comparison_kernel(op, dtype, level);
    }
    return is_float(dtype) ? find_float_kernel(op, dtype, level)
                           : find_integer_kernel(op, dtype, level);
}

void choose_custom_kernel(const Plan &plan, Schedule &schedule) noexcept {
    const auto size = [&](int operand) { return static_cast<int8_t>(plan.element_size(operand)); };
    schedule.kernel = {plan.custom->loops[static_cast<int>(cpu::level())],
                       1,
                       size(c_operand),
                       size(a_operand),
                       size(b_operand),
                       2};
    schedule.c.conversion = schedule.a.conversion = schedule.b.conversion = {};
}

void choose_kernels(const Plan &plan, Schedule &schedule) noexcept {
    NineToothedBinaryOp op = plan.op;
    if (op == NINETOOTHED_OP_GT || op == NINETOOTHED_OP_GE) {
        op = op == NINETOOTHED_OP_GT ? NINETOOTHED_OP_LT : NINETOOTHED_OP_LE;
        std::swap(schedule.a.operand, schedule.b.operand);
    }
    const int c = plan.dtypes[c_operand];
    const int a = plan.dtypes[schedule.a.operand], b = plan.dtypes[schedule.b.operand];
    const cpu::Level level = cpu::level();

    int dtype = a;
    const bool all_half = is_half(a) && b == a && (c == a || is_comparison(op));
    schedule.kernel = all_half ? find_kernel(op, dtype, level) : Kernel{};
    if (schedule.kernel.loop == nullptr) {
        dtype = plan.work_type;
        schedule.kernel = compares_across_signs(op, a, b)
                              ? find_mixed_sign_kernel(op, a == NINETOOTHED_INT64, level)
                              : find_kernel(op, dtype, level);
    }
    schedule.c.conversion = find_conversion(c, is_comparison(op) ? NINETOOTHED_BOOL : dtype, level);
    schedule.a.conversion = find_conversion(dtype, a, level);
    schedule.b.conversion = find_conversion(dtype, b, level);
}

// The axis along which an input is much nearer together than along the last one, or -1.
int find_transposed_axis(const Plan &plan) noexcept {
    const int last = plan.walk.ndim - 1;
    for (const int input : {a_operand, b_operand}) {
        const int64_t *strides = plan.walk.strides[input];
        int nearest = last;
        for (int axis = 0; axis < last; ++axis) {
            if (strides[axis] != 0 && std::abs(strides[axis]) < std::abs(strides[nearest])) {
                nearest = axis;
            }
        }
        if (nearest != last && std::abs(strides[nearest]) * plan.element_size(input) < cache_line) {
            return nearest;
        }
    }
    return -1;
}

// The next axis out, unless that would make tiles tiny and there is a longer one beyond it.
int find_row_axis(const Plan &plan) noexcept {
    const int64_t *shape = plan.walk.shape;
    const int last = plan.walk.ndim - 1;
    int longest = last - 1;
    for (int axis = last - 2; axis >= 0 && shape[longest] * shape[last] < 4 * short_row; --axis) {
        longest = shape[axis] > shape[longest] ? axis : longest;
    }
    return longest;
}

bool has_dense_rows(const Lane &lane) noexcept {
    return lane.pitch.column == lane.element_size;
}

bool is_dense(const Lane &lane, int64_t columns) noexcept {
    return has_dense_rows(lane) && lane.pitch.row == columns * lane.element_size;
}

int widest_size(const Schedule &schedule) noexcept {
    return std::max({schedule.c.element_size, schedule.a.element_size, schedule.b.element_size});
}

// Packing saves a call and a remainder for each row, but copies the operands that are not dense.
// An input with one row for all is copied only once.
bool packing_pays(const Schedule &schedule, int64_t columns) noexcept {
    if (4 * columns * widest_size(schedule) > small_tile_bytes) {
        return false;
    }
    const auto is_free = [&](const Lane &lane) {
        return is_dense(lane, columns) || lane.pitch.row == 0;
    };
    const bool has_remainder = columns * schedule.kernel.c_size % cache_line != 0;
    // Only a packed tile is long enough to stream.
    const int64_t ragged_row = streaming_pays(schedule.total_bytes, 1)
                                   ? 8 * short_row
                                   : std::min<int64_t>(8 * short_row, 3 * schedule.kernel.multiple);
    return columns < (has_remainder ? ragged_row : short_row) ||
           (is_free(schedule.c) && is_free(schedule.a) && is_free(schedule.b));
}

Access choose_access(const Lane &lane, bool packed, int64_t columns) noexcept {
    if (lane.pitch.column == 0 && (!packed || lane.pitch.row == 0)) {
        return Access::uniform;
    }
    return (packed ? is_dense(lane, columns) : has_dense_rows(lane)) ? Access::direct
                                                                     : Access::buffered;
}

// Both directions are read in runs of several cache lines. The output, with its ragged ends, gets
// the longer ones.
Extent transposed_tile(const Schedule &schedule, Extent whole, int64_t &buffer_columns) noexcept {
    const auto buffered_size = [](const Lane &input) {
        return input.access == Access::buffered ? input.element_size : 1;
    };
    const int64_t size = std::max(buffered_size(schedule.a), buffered_size(schedule.b));
    const int64_t capacity = (tile_buffer_bytes / schedule.buffer_count - 2 * cache_line) / size;
    // Rows of a buffer are an odd number of lines apart, so that they do not share cache sets.
    const int64_t line = cache_line / size;
    const int64_t widest = whole.rows < short_row ? max_converted_run : 16 * line;
    const int64_t columns = std::min({whole.columns, widest, int64_t{max_converted_run}});
    buffer_columns = ((columns + line - 1) / line | 1) * line;
    int64_t rows = capacity / buffer_columns;
    rows -= rows > short_row ? rows % short_row : 0;
    return {std::min(rows, whole.rows), columns};
}

void choose_tile(Schedule &schedule, Extent whole, bool transposed) noexcept {
    const int64_t columns = whole.columns;
    schedule.packed =
        whole.rows > 1 && (transposed ? columns < short_row : packing_pays(schedule, columns));
    bool copies = false;
    schedule.buffer_count = 0;
    for (Lane *lane : {&schedule.c, &schedule.a, &schedule.b}) {
        lane->access = choose_access(*lane, schedule.packed, columns);
        copies |= lane->access == Access::buffered;
        schedule.buffer_count += lane != &schedule.c && lane->access == Access::buffered;
    }
    schedule.buffer_count = std::max(1, schedule.buffer_count);

    if (transposed && !schedule.packed) {
        schedule.tile = transposed_tile(schedule, whole, schedule.buffer_columns);
        return;
    }
    int64_t elements = direct_tile_elements;
    if (copies) {
        elements = schedule.converts ? max_converted_run : small_tile_bytes / widest_size(schedule);
    }
    int64_t rows = std::max<int64_t>(1, elements / columns);
    if (schedule.packed) {
        // If it can be, a packed tile is whole blocks.
        const int64_t shared_factor =
            std::min<int64_t>(columns & -columns, schedule.kernel.multiple);
        const int64_t multiple = schedule.kernel.multiple / shared_factor;
        rows -= rows > multiple ? rows % multiple : 0;
    }
    schedule.tile = {std::min(rows, whole.rows), std::min(columns, elements)};
    schedule.buffer_columns = schedule.tile.columns;
}

// A few thousand bytes ahead in the order of the walk, which after a short row is some rows down.
int64_t choose_lookahead(const Schedule &schedule, const Lane &lane, Extent whole) noexcept {
    constexpr int64_t distance = 4096;
    if (lane.access != Access::direct || schedule.total_bytes < least_prefetched_bytes) {
        return 0;
    }
    const Extent tile = schedule.tile;
    const int64_t row_bytes = tile.columns * lane.element_size;
    if (tile.rows < short_row && tile.columns < whole.columns) {
        return std::min(distance, row_bytes * (tile.rows > 1 ? 1 : 8));
    }
    if (row_bytes > distance || whole.rows == 1) {
        return distance;
    }
    return std::min((distance + row_bytes - 1) / row_bytes, whole.rows - 1) * lane.pitch.row;
}

int64_t count_bytes(const Plan &plan) noexcept {
    int64_t bytes = 0;
    for (int operand = 0; operand < operand_count; ++operand) {
        const int64_t span = plan.spans[operand].end - plan.spans[operand].begin;
        bytes += std::min(span / plan.element_size(operand), plan.element_count) *
                 plan.element_size(operand);
    }
    return bytes;
}

} // namespace

void make_schedule(const Plan &plan, Schedule &schedule) noexcept {
    schedule.c.operand = c_operand;
    schedule.a.operand = a_operand;
    schedule.b.operand = b_operand;
    if (plan.custom != nullptr) {
        choose_custom_kernel(plan, schedule);
    } else {
        choose_kernels(plan, schedule);
    }

    const int last = plan.walk.ndim - 1;
    const int transposed_axis = find_transposed_axis(plan);
    const bool transposed = transposed_axis >= 0;
    const int row_axis = schedule.row_axis = transposed ? transposed_axis : find_row_axis(plan);
    schedule.single_run = last == 0 && plan.element_count <= longest_single_run;
    for (Lane *lane : {&schedule.c, &schedule.a, &schedule.b}) {
        const int64_t *strides = plan.walk.strides[lane->operand];
        const int size = lane->element_size = plan.element_size(lane->operand);
        lane->pitch = {row_axis < 0 ? 0 : strides[row_axis] * size, strides[last] * size};
        schedule.single_run &= has_dense_rows(*lane) && lane->conversion.loop == nullptr;
    }
    if (schedule.single_run) {
        return;
    }

    const Extent whole = {row_axis < 0 ? 1 : plan.walk.shape[row_axis], plan.walk.shape[last]};
    schedule.converts =
        schedule.c.conversion.loop || schedule.a.conversion.loop || schedule.b.conversion.loop;
    schedule.total_bytes = count_bytes(plan);
    choose_tile(schedule, whole, transposed);
    // A longer row gains more from starting its stores on a cache line.
    schedule.takes_rows = plan.custom == nullptr && !schedule.packed && !schedule.converts &&
                          schedule.c.access == Access::direct && schedule.tile.rows > 1 &&
                          schedule.tile.columns * schedule.c.element_size <= 32 * cache_line;
    schedule.a.lookahead = choose_lookahead(schedule, schedule.a, whole);
    schedule.b.lookahead = choose_lookahead(schedule, schedule.b, whole);
    // The lines at the ends of a run cannot be streamed, so a short run would gain nothing.
    const int64_t run = schedule.tile.columns * (schedule.packed ? schedule.tile.rows : 1);
    schedule.may_stream =
        schedule.c.access == Access::direct && run * schedule.c.element_size >= 4 * cache_line;
}

} // namespace ninetoothed::binary

// Computing the tiles of a schedule.
#include "binary/cpu/float_mode.hpp"
#include "binary/cpu/schedule.hpp"
#include "binary/cpu/streaming.hpp"
#include "cpu/threads.hpp"

#include <algorithm>
#include <utility>

namespace ninetoothed::binary {
namespace {

constexpr int run_buffer_bytes = 8 * max_converted_run;

void convert(const Kernel &conversion, char *to, const char *from, int64_t count, int64_t lookahead,
             bool streams = false) noexcept {
    conversion.run(to, from, from, count, {{1, lookahead}, {1, lookahead}, streams, nullptr});
}

constexpr int rows_ahead = 4;

// The partial lines at the ends of a run are not streamed. A store that had to wait for one would
// hold up all the stores behind it.
void prefetch_ends(const char *run, int64_t bytes, int64_t lookahead) noexcept {
    const uintptr_t begin = reinterpret_cast<uintptr_t>(run) + lookahead;
    for (const uintptr_t end : {begin, begin + bytes}) {
        if (end % detail::block_bytes != 0) {
            __builtin_prefetch(reinterpret_cast<const void *>(end), 1);
        }
    }
}

// Gives the kernel one input, a run at a time. Both buffers remember what they hold, so an input
// that is stretched over many tiles is repeated and converted once.
class Input {
public:
    Input(const Schedule &schedule, const Lane &lane, int kernel_size, char *tile_buffer) noexcept
        : lane_(lane), gather_(find_copies(lane.element_size).gather),
          repeat_(find_copies(kernel_size).repeat), tile_buffer_(tile_buffer),
          row_pitch_(lane.access == Access::buffered ? schedule.buffer_columns * lane.element_size
                                                     : lane.pitch.row) {
        const Kernel &kernel = schedule.kernel;
        const int narrowest = std::min({kernel.c_size, kernel.a_size, kernel.b_size});
        block_bytes_ = detail::block_bytes * kernel_size >> __builtin_ctz(narrowest);
    }

    detail::LoopInput options() const noexcept {
        return {lane_.access != Access::uniform, lane_.conversion.loop ? 0 : lane_.lookahead};
    }

    void start_tile(const char *data, Extent extent) noexcept {
        if (lane_.access != Access::buffered) {
            tile_ = data;
        } else if (data != gathered_ || extent.rows > gathered_extent_.rows ||
                   extent.columns > gathered_extent_.columns) {
            gather_(tile_buffer_, row_pitch_, data, lane_.pitch, extent);
            tile_ = tile_buffer_;
            gathered_ = data;
            gathered_extent_ = extent;
            converted_ = nullptr;
        }
    }

    const char *run(int64_t row, int64_t first, int64_t count) noexcept {
        const bool uniform = lane_.access == Access::uniform;
        const char *data = tile_ + row * row_pitch_ + (uniform ? 0 : first * lane_.element_size);
        if (!uniform && lane_.conversion.loop == nullptr) {
            return data;
        }
        if (uniform ? data != converted_ : data != converted_ || count > converted_count_) {
            converted_ = data;
            converted_count_ = count;
            if (uniform) {
                repeat(data);
            } else {
                convert(lane_.conversion, run_buffer_, data, count, lane_.lookahead);
            }
        }
        return run_buffer_;
    }

    int64_t most_rows() const noexcept { return run_buffer_bytes >> __builtin_ctz(block_bytes_); }

    // Gives several rows of an input that needs no conversion, and the bytes from one to the next.
    std::pair<const char *, int64_t> rows(int64_t first, int64_t count) noexcept {
        if (lane_.access != Access::uniform || row_pitch_ == 0) {
            return {run(first, 0, 0), row_pitch_};
        }
        const int64_t columns = block_bytes_ >> __builtin_ctz(lane_.element_size);
        gather_(run_buffer_, block_bytes_, tile_ + first * row_pitch_, lane_.pitch,
                {count, columns});
        converted_ = nullptr;
        return {run_buffer_, block_bytes_};
    }

private:
    void repeat(const char *element) noexcept {
        char converted[8];
        if (lane_.conversion.loop != nullptr) {
            convert(lane_.conversion, converted, element, 1, 0);
            element = converted;
        }
        repeat_(run_buffer_, block_bytes_, element);
    }

    const Lane &lane_;
    decltype(Copies::gather) gather_;
    decltype(Copies::repeat) repeat_;
    int block_bytes_;

    // The tile, in the array's own type: in the array, or gathered into the buffer.
    char *const tile_buffer_;
    const int64_t row_pitch_;
    const char *tile_ = nullptr;
    const char *gathered_ = nullptr;
    Extent gathered_extent_ = {};

    // The run, in the kernel's type.
    const char *converted_ = nullptr;
    int64_t converted_count_ = 0;
    alignas(64) char run_buffer_[run_buffer_bytes];
};

// One thread's buffers.
class Worker {
public:
    Worker(const Plan &plan, const Schedule &schedule, bool streams, bool in_place) noexcept
        : schedule_(schedule), streams_(streams), in_place_(in_place),
          a_(schedule, schedule.a, schedule.kernel.a_size, tile_buffer_),
          b_(schedule, schedule.b, schedule.kernel.b_size,
             tile_buffer_ + (schedule.buffer_count - 1) * tile_buffer_bytes / 2),
          options_{a_.options(), b_.options(), streams && !schedule.c.conversion.loop,
                   plan.custom ? plan.custom->context : nullptr} {}

    void compute_tile(char *c, const char *a, const char *b, Extent extent) noexcept {
        a_.start_tile(a, extent);
        b_.start_tile(b, extent);
        const Lane &output = schedule_.c;
        const int block = schedule_.kernel.multiple;
        if (schedule_.takes_rows && !streams_ && extent.columns >= block &&
            !(in_place_ && (extent.columns & (block - 1)) != 0)) {
            return compute_rows(c, extent);
        }
        const Extent run = {schedule_.packed ? extent.rows : 1, extent.columns};
        for (int64_t row = 0; row < extent.rows; row += run.rows) {
            char *c_run = c + row * output.pitch.row;
            if (streams_) {
                prefetch_ends(c_run, run.rows * run.columns * output.element_size, 0);
                if (!schedule_.packed && extent.rows > rows_ahead) {
                    prefetch_ends(c_run, run.columns * output.element_size,
                                  rows_ahead * output.pitch.row);
                }
            }
            if (output.access == Access::direct) {
                compute_run(c_run, row, run.rows * run.columns);
            } else {
                compute_run(scatter_buffer_, row, run.rows * run.columns);
                find_copies(output.element_size).scatter(c_run, output.pitch, scatter_buffer_, run);
            }
        }
    }

private:
    void compute_rows(char *c, Extent extent) noexcept {
        const int64_t c_pitch = schedule_.c.pitch.row;
        const int64_t most = std::min(a_.most_rows(), b_.most_rows());
        for (int64_t row = 0; row < extent.rows; row += most) {
            const int64_t count = std::min(most, extent.rows - row);
            const auto [a, a_pitch] = a_.rows(row, count);
            const auto [b, b_pitch] = b_.rows(row, count);
            const Rows rows = {count, c_pitch, a_pitch, b_pitch};
            schedule_.kernel.loop(c + row * c_pitch, a, b, extent.columns,
                                  {options_.a, options_.b, false, &rows});
        }
    }

    void compute_run(char *c, int64_t row, int64_t count) noexcept {
        if (!schedule_.converts) {
            schedule_.kernel.run(c, a_.run(row, 0, count), b_.run(row, 0, count), count, options_);
            return;
        }
        // Conversions go piece by piece. The first piece ends on a line of `c`, and so all do.
        const Lane &output = schedule_.c;
        const int64_t into_line = reinterpret_cast<uintptr_t>(c) % detail::block_bytes;
        int64_t end =
            max_converted_run - (count > max_converted_run ? into_line / output.element_size : 0);
        for (int64_t first = 0; first < count; first = end, end += max_converted_run) {
            const int64_t length = std::min(end, count) - first;
            char *c_piece = c + first * output.element_size;
            schedule_.kernel.run(output.conversion.loop ? result_buffer_ : c_piece,
                                 a_.run(row, first, length), b_.run(row, first, length), length,
                                 options_);
            if (output.conversion.loop != nullptr) {
                convert(output.conversion, c_piece, result_buffer_, length, 0, streams_);
            }
        }
    }

    const Schedule &schedule_;
    const bool streams_, in_place_;
    alignas(64) char tile_buffer_[tile_buffer_bytes];
    Input a_, b_;
    const detail::LoopOptions options_;
    alignas(64) char result_buffer_[run_buffer_bytes];
    alignas(64) char scatter_buffer_[small_tile_bytes];
};

// Counts through the tiles in the order of the walk, without dividing.
class TileCursor {
public:
    TileCursor(const Plan &plan, const Schedule &schedule, int64_t tile) noexcept
        : walk_(plan.walk), schedule_(schedule) {
        for (int axis = walk_.ndim - 1; axis >= 0; --axis) {
            indices_[axis] = 0;
            if (tile > 0) {
                const int64_t count = tiles_along(plan, schedule, axis);
                move(axis, tile % count * step(plan, schedule, axis));
                tile /= count;
            }
            steps_[axis] = step(plan, schedule, axis);
        }
    }

    static int64_t count_tiles(const Plan &plan, const Schedule &schedule) noexcept {
        int64_t count = 1;
        for (int axis = 0; axis < plan.walk.ndim; ++axis) {
            count *= tiles_along(plan, schedule, axis);
        }
        return count;
    }

    // In bytes.
    int64_t offset(const Lane &lane) const noexcept {
        return offsets_[lane.operand] * lane.element_size;
    }

    Extent extent() const noexcept {
        const auto along = [&](int axis) {
            return std::min(steps_[axis], walk_.shape[axis] - indices_[axis]);
        };
        return {schedule_.row_axis < 0 ? 1 : along(schedule_.row_axis), along(walk_.ndim - 1)};
    }

    void advance() noexcept {
        for (int axis = walk_.ndim - 1; axis >= 0; --axis) {
            if (indices_[axis] + steps_[axis] < walk_.shape[axis]) {
                move(axis, steps_[axis]);
                return;
            }
            move(axis, -indices_[axis]);
        }
    }

private:
    static int64_t step(const Plan &plan, const Schedule &schedule, int axis) noexcept {
        if (axis == plan.walk.ndim - 1) {
            return schedule.tile.columns;
        }
        return axis == schedule.row_axis ? schedule.tile.rows : 1;
    }

    static int64_t tiles_along(const Plan &plan, const Schedule &schedule, int axis) noexcept {
        return (plan.walk.shape[axis] - 1) / step(plan, schedule, axis) + 1;
    }

    void move(int axis, int64_t distance) noexcept {
        indices_[axis] += distance;
        for (int operand = 0; operand < operand_count; ++operand) {
            offsets_[operand] += distance * walk_.strides[operand][axis];
        }
    }

    const core::Plan<operand_count> &walk_;
    const Schedule &schedule_;
    int64_t indices_[core::max_ndim], steps_[core::max_ndim];
    int64_t offsets_[operand_count] = {};
};

} // namespace

void run_tiles(const Plan &plan, const Schedule &schedule, const Pointers &pointers) noexcept {
    const int64_t tile_count = TileCursor::count_tiles(plan, schedule);
    const int threads = static_cast<int>(
        std::min<int64_t>(cpu::thread_count(plan.element_count, schedule.kernel.cost), tile_count));
    // In place, the output's lines have just been read, so ordinary stores cost nothing more.
    const bool in_place = pointers.c == pointers.a || pointers.c == pointers.b;
    const bool streams =
        !in_place && schedule.may_stream && streaming_pays(schedule.total_bytes, threads);

    cpu::parallel_for(tile_count, threads, [&](int64_t begin, int64_t end, int) {
        const DefaultFloatMode float_mode;
        Worker worker(plan, schedule, streams, in_place);
        TileCursor cursor(plan, schedule, begin);
        for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
            worker.compute_tile(pointers.c + cursor.offset(schedule.c),
                                pointers.a + cursor.offset(schedule.a),
                                pointers.b + cursor.offset(schedule.b), cursor.extent());
        }
        if (streams) {
            finish_streaming();
        }
    });
}

} // namespace ninetoothed::binary

#include "operand.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>

namespace {

__extension__ typedef __int128 Wide;

constexpr Wide most_bytes = Wide{1} << 60;
constexpr int64_t block_bytes = 2 << 20, guard_bytes = 1 << 20, surroundings = 256;
constexpr int64_t most_elements = 80000;

Wide magnitude(Wide value) {
    return value < 0 ? -value : value;
}

// Anything past the limit is as bad as anything else, and products of capped numbers fit.
Wide capped(Wide value) {
    return std::min(value, 2 * most_bytes);
}

Wide product(Sizes::const_iterator begin, Sizes::const_iterator end) {
    return std::accumulate(begin, end, Wide{1}, [](Wide a, Wide b) { return capped(a * b); });
}

// The elements from the lowest to the highest, or only those below `data`.
Wide reach(const Operand &operand, bool only_below) {
    Wide total = 0;
    for (int axis = 0; axis < operand.ndim; ++axis) {
        if (!only_below || operand.stride(axis) < 0) {
            total += capped(magnitude(operand.stride(axis)) * (operand.shape[axis] - 1));
        }
    }
    return total;
}

char *map_block() {
    void *whole =
        mmap(nullptr, block_bytes + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(whole != MAP_FAILED);
    char *block = static_cast<char *>(whole) + guard_bytes;
    REQUIRE(mprotect(block, block_bytes, PROT_READ | PROT_WRITE) == 0);
    return block;
}

} // namespace

int element_size(int dtype) {
    constexpr int sizes[] = {1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1, 1, 1};
    return dtype >= 0 && dtype <= NINETOOTHED_FLOAT8_E4M3 ? sizes[dtype] : 0;
}

Sizes choose_shape(Choices &choices, int rank) {
    Sizes shape(rank);
    int64_t room = choices.one_in(64) ? most_elements : choices.one_in(4) ? 4000 : 300;
    for (int64_t &size : shape) {
        const int kind = choices.below(64);
        if (kind == 63) {
            size = choices.extreme<int64_t>() & INT64_MAX;
        } else if (kind < 62) {
            const int64_t wanted = kind < 24   ? 1 + kind % 6
                                   : kind < 40 ? 1 << choices.below(17)
                                               : 1 + choices.below(static_cast<int>(room));
            size = std::min(wanted, room);
            room /= size;
        }
    }
    if (choices.one_in(2)) {
        std::reverse(shape.begin(), shape.end());
    }
    return shape;
}

Sizes shrink_for_broadcast(Choices &choices, const Sizes &whole) {
    const int dropped = choices.one_in(4) ? choices.below(static_cast<int>(whole.size()) + 1) : 0;
    Sizes shape(whole.begin() + dropped, whole.end());
    for (int64_t &size : shape) {
        size = choices.one_in(5) ? 1 : size;
    }
    return shape;
}

Operand::Operand(Choices &choices, int device_type, int data_type, Sizes sizes)
    : device(device_type), dtype(data_type), ndim(static_cast<int32_t>(sizes.size())),
      shape(std::move(sizes)), strides(ndim) {
    const int style = choices.below(8);
    null_strides = style == 0;
    std::vector<int> order(ndim);
    std::iota(order.rbegin(), order.rend(), 0);
    for (int axis = 1; style >= 3 && style != 7 && axis < ndim; ++axis) {
        std::swap(order[axis], order[axis - choices.below(axis + 1)]);
    }
    uint64_t step = 1;
    for (const int axis : order) {
        const bool varies = style >= 5 && choices.one_in(3);
        step = varies ? step * choices.among({1, 1, 2, 3}) + choices.among({0, 0, 1, 16}) : step;
        const int sign = style >= 4 ? choices.among({1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, 0}) : 1;
        strides[axis] = static_cast<int64_t>(sign * step);
        step *= std::max<int64_t>(shape[axis], 1);
    }
    at_end = choices.one_in(2);
    margin =
        choices.one_in(2) ? 0 : choices.below(40) * (choices.one_in(8) ? 1 : element_size(dtype));
}

void Operand::damage(Choices &choices) {
    const int kind = choices.below(16);
    const auto small_or_extreme = [&](int count) {
        return choices.one_in(2) ? choices.extreme<int32_t>() : choices.below(count + 2) - 1;
    };
    if (kind < 9 && !shape.empty()) {
        int64_t &number = (kind < 4 ? shape : strides)[choices.below(shape.size())];
        number = choices.one_in(3) ? choices.below(8) - 2 : choices.extreme<int64_t>();
        null_strides &= kind < 4;
    } else if (kind == 9) {
        ndim = small_or_extreme(NINETOOTHED_MAX_NDIM + 1);
        const int length = ndim < 0 || ndim > NINETOOTHED_MAX_NDIM ? 0 : ndim;
        for (Sizes *numbers : {&shape, &strides}) {
            numbers->resize(length, 1);
            numbers->shrink_to_fit();
        }
    } else if (kind == 10) {
        dtype = small_or_extreme(NINETOOTHED_FLOAT8_E4M3 + 1);
    } else if (kind == 11) {
        device = small_or_extreme(2);
    } else if (kind == 12) {
        device_index = small_or_extreme(3);
    } else {
        (kind == 13 ? null_shape : kind == 14 ? null_strides : null_data) = true;
    }
}

NineToothedArray Operand::array() const {
    const int64_t *sizes = null_shape ? nullptr : shape.data();
    return {data,        device, dtype, ndim, sizes, null_strides ? nullptr : strides.data(),
            device_index};
}

Results Operand::faults() const {
    Results faults = 0;
    if (device != NINETOOTHED_CPU && device != NINETOOTHED_CUDA) {
        faults |= only(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED);
    }
    if (device == NINETOOTHED_CUDA && device_index < 0) {
        faults |= only(NINETOOTHED_BAD_PARAM);
    }
    if (element_size(dtype) == 0) {
        faults |= only(NINETOOTHED_BAD_TENSOR_DTYPE);
    }
    if (ndim < 0 || ndim > NINETOOTHED_MAX_NDIM ||
        std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
        faults |= only(NINETOOTHED_BAD_TENSOR_SHAPE);
    }
    if (ndim > 0 && null_shape) {
        faults |= only(NINETOOTHED_NULL_POINTER);
    }
    if (faults != 0 || is_empty()) {
        return faults;
    }
    if (product(shape.begin(), shape.end()) * element_size(dtype) > most_bytes) {
        return only(NINETOOTHED_BAD_TENSOR_SHAPE);
    }
    const bool too_far = (reach(*this, false) + 1) * element_size(dtype) > most_bytes;
    return too_far ? only(NINETOOTHED_BAD_TENSOR_STRIDES) : 0;
}

Results Operand::faults_beside(const Operand &other) const {
    const bool same_index = device != NINETOOTHED_CUDA || device_index == other.device_index;
    return device == other.device && same_index ? 0 : only(NINETOOTHED_BAD_PARAM);
}

bool Operand::is_empty() const {
    return std::count(shape.begin(), shape.end(), 0) > 0;
}

int64_t Operand::count() const {
    return static_cast<int64_t>(product(shape.begin(), shape.end()));
}

int64_t Operand::stride(int axis) const {
    return null_strides ? static_cast<int64_t>(product(shape.begin() + axis + 1, shape.end()))
                        : strides[axis];
}

int64_t Operand::span_bytes() const {
    return is_empty() ? 0 : static_cast<int64_t>(reach(*this, false) + 1) * element_size(dtype);
}

bool Operand::axes_nest() const {
    std::vector<std::pair<Wide, int64_t>> axes;
    for (int axis = 0; axis < ndim && !is_empty(); ++axis) {
        if (shape[axis] > 1) {
            axes.emplace_back(magnitude(stride(axis)), shape[axis]);
        }
    }
    std::sort(axes.begin(), axes.end());
    Wide reached = 0;
    for (const auto &[step, size] : axes) {
        if (step <= reached) {
            return false;
        }
        reached += step * (size - 1);
    }
    return true;
}

bool Operand::broadcasts_to(const Operand &output) const {
    return ndim <= output.ndim &&
           std::equal(shape.rbegin(), shape.rend(), output.shape.rbegin(),
                      [](int64_t own, int64_t whole) { return own == whole || own == 1; });
}

std::vector<char *> Operand::elements(const Sizes &whole) const {
    if (std::count(whole.begin(), whole.end(), 0) > 0) {
        return {};
    }
    std::vector<char *> addresses = {data};
    const int padding = static_cast<int>(whole.size()) - ndim;
    for (int axis = -padding; axis < ndim; ++axis) {
        const int64_t size = whole[axis + padding];
        const int64_t step = axis < 0 || shape[axis] == 1 ? 0 : stride(axis) * element_size(dtype);
        std::vector<char *> longer(addresses.size() * size);
        char **next = longer.data();
        for (char *start : addresses) {
            for (int64_t index = 0; index < size; ++index) {
                *next++ = start + index * step;
            }
        }
        addresses.swap(longer);
    }
    return addresses;
}

bool Memory::fits(const Operand &operand) {
    return operand.count() <= most_elements && operand.span_bytes() <= block_bytes / 2;
}

void Memory::place(Operand &operand) {
    static char *const blocks[block_count] = {map_block(), map_block(), map_block()};
    char *const block = blocks[operand.block];
    const bool is_real = operand.faults() == 0;
    if (operand.null_data) {
        operand.data = nullptr;
        return;
    }
    if (is_real && !fits(operand)) {
        operand.data =
            reinterpret_cast<char *>((uintptr_t{1} << 61) * (operand.block + 1) + operand.margin);
        return;
    }
    const int64_t span = is_real ? operand.span_bytes() : 8;
    const int64_t first = operand.at_end ? block_bytes - operand.margin - span : operand.margin;
    const int64_t below = is_real && span > 0 ? static_cast<int64_t>(reach(operand, true)) : 0;
    operand.data = block + first + below * element_size(operand.dtype);

    char *begin = block + std::max<int64_t>(first - surroundings, 0) / 8 * 8;
    char *end = block + std::min(first + span + surroundings, block_bytes) / 8 * 8;
    for (char *word = begin; word != end; word += 8) {
        const uint64_t bits = noise();
        std::memcpy(word, &bits, 8);
    }
    windows_.push_back({begin, end, {}});
}

void Memory::remember() {
    for (Window &window : windows_) {
        window.before.assign(window.begin, window.end);
    }
}

bool Memory::unchanged(const std::vector<char *> &written, int size) {
    return std::all_of(windows_.begin(), windows_.end(), [&](Window &window) {
        for (const char *element : written) {
            const char *first = std::max<const char *>(element, window.begin);
            const char *last = std::min<const char *>(element + size, window.end);
            if (first < last) {
                std::memcpy(&window.before[first - window.begin], first, last - first);
            }
        }
        return std::memcmp(window.before.data(), window.begin, window.before.size()) == 0;
    });
}

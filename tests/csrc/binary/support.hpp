#pragma once

#include "../check.h"

#include <cstdint>
#include <cstdlib>
#include <vector>

using Sizes = std::vector<int64_t>;

// Borrows `shape` and `strides`.
inline NineToothedArray view(const void *data, int dtype, const Sizes &shape,
                             const Sizes *strides = nullptr) {
    return {const_cast<void *>(data),
            NINETOOTHED_CPU,
            dtype,
            static_cast<int32_t>(shape.size()),
            shape.data(),
            strides ? strides->data() : nullptr,
            0};
}

inline bool host_lacks_requested_level() {
    const char *requested = std::getenv("NINETOOTHED_CPU_LEVEL");
    return requested != nullptr && strcmp(requested, ninetoothed_cpu_level()) != 0;
}

// The same numbers with every standard library.
class Random {
public:
    uint64_t bits() {
        state_ = state_ * 6364136223846793005u + 1442695040888963407u;
        return (state_ ^ state_ >> 29) * 0xbf58476d1ce4e5b9u;
    }

    // From 0 to `count - 1`.
    int64_t below(int64_t count) { return static_cast<int64_t>((bits() >> 20) % count); }

    int64_t among(const Sizes &choices) { return choices[below(choices.size())]; }

private:
    uint64_t state_ = 1;
};

// The offsets of all the elements, in row-major order.
inline Sizes list_offsets(const Sizes &shape, const Sizes &strides) {
    Sizes offsets = {0};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        Sizes longer;
        longer.reserve(offsets.size() * shape[axis]);
        for (const int64_t offset : offsets) {
            for (int64_t index = 0; index < shape[axis]; ++index) {
                longer.push_back(offset + index * strides[axis]);
            }
        }
        offsets.swap(longer);
    }
    return offsets;
}

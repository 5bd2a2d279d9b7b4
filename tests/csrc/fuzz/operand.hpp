// The arrays of a fuzzed call: their descriptors, right or wrong, and the memory behind them.
#pragma once

#include "choices.hpp"

#include <vector>

using Sizes = std::vector<int64_t>;

// A set of results, with one bit for each.
using Results = uint32_t;

constexpr Results only(NineToothedResult result) {
    return Results{1} << result;
}

int element_size(int dtype);

Sizes choose_shape(Choices &choices, int rank);

// A shape that broadcasts to `whole`.
Sizes shrink_for_broadcast(Choices &choices, const Sizes &whole);

// A descriptor, and the specification's view of it, worked out in 128 bits.
struct Operand {
    // Dense or with gaps, and with its axes in any order and direction.
    Operand(Choices &choices, int device, int dtype, Sizes shape);

    // Changes one member to something extreme, which need not be wrong.
    void damage(Choices &choices);

    // It borrows vectors of exactly `ndim` numbers, so that reading past them shows.
    NineToothedArray array() const;

    // The results that the descriptor deserves, whatever its data; none if it is valid.
    Results faults() const;

    // What it deserves for being on another device.
    Results faults_beside(const Operand &other) const;

    // The rest are for valid descriptors.
    bool is_empty() const;
    int64_t count() const;
    int64_t stride(int axis) const;
    int64_t span_bytes() const;
    bool axes_nest() const;
    bool broadcasts_to(const Operand &output) const;

    // The address of each element, in row-major order, once the array is stretched to `whole`.
    std::vector<char *> elements(const Sizes &whole) const;

    char *data = nullptr;
    int32_t device, device_index = 0, dtype, ndim;
    Sizes shape, strides;
    bool null_shape = false, null_strides = false, null_data = false;

    // Where it is to lie: in which block of memory, and how many bytes from which end.
    int block = 0, margin = 0;
    bool at_end = false;
};

// Blocks of memory with a forbidden page at each end, so that even code that no sanitizer has
// instrumented faults if it strays.
class Memory {
public:
    static constexpr int block_count = 3;

    // Whether a valid array is small enough to be given real memory.
    static bool fits(const Operand &operand);

    explicit Memory(uint64_t seed) : noise(seed) {}

    // Sets `data`, and fills the surroundings with noise. An array that does not fit gets an
    // address with nothing behind it.
    void place(Operand &operand);

    // Call once all is placed and filled in.
    void remember();

    // Whether all is as it was remembered, apart from these elements.
    bool unchanged(const std::vector<char *> &written = {}, int size = 0);

    Noise noise;

private:
    struct Window {
        char *begin, *end;
        std::vector<char> before;
    };

    std::vector<Window> windows_;
};

// Arithmetic in float64, as an operator function does it on sizes and scalars.
#pragma once

#include <cstdint>

namespace ninetoothed::core {

class Json;

enum class RealOperation {
    constant, // its bits
    scalar,   // parameter
    integer,  // one of the path's values
    negate,
    absolute,
    sqrt,
    exp,
    log,
    log2,
    // The rest have two operands.
    add,
    subtract,
    multiply,
    divide,
    power,
    minimum,
    maximum,
    // These give integers, and so are only for nodes.
    floor,
    less,
    equal
};

// Throws Malformed.
RealOperation read_real_operation(const Json &word);

// From `negate` to `maximum`.
double calculate(RealOperation operation, double left, double right) noexcept;

// For a node, whose register holds a float as its bits. `scalar` takes a scalar's bits and its
// dtype. Returns false if `floor` gives no 64-bit integer.
bool calculate_on_bits(RealOperation operation, int64_t left, int64_t right,
                       int64_t &result) noexcept;

} // namespace ninetoothed::core

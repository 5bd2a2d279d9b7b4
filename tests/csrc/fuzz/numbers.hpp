// Elements of any dtype, as a long double, which holds every one of them exactly.
#pragma once

#include "operand.hpp"

using Number = long double;

constexpr bool is_float(int dtype) {
    return dtype >= NINETOOTHED_FLOAT16 && dtype <= NINETOOTHED_FLOAT64;
}

constexpr bool is_signed_integer(int dtype) {
    return dtype <= NINETOOTHED_INT64;
}

Number load(const char *element, int dtype);

std::vector<Number> load_all(const std::vector<char *> &elements, int dtype);

// Stores a value that the dtype holds exactly, or the low bits of an integer.
void store(char *element, int dtype, Number value);

// To the nearest value of a float type, and to even at a tie; the low bits for an integer type.
Number convert(Number value, int dtype);

// The distance from a finite value to the next one of a float type.
Number spacing(Number value, int dtype);

// The signs of zeros count, and one NaN is as good as another.
bool same(Number left, Number right);

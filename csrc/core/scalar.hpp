// A caller's scalar as the bits that a kernel takes, in the low bytes of 64.
#pragma once

#include <ninetoothed.h>

#include <cstdint>

namespace ninetoothed::core {

// Floats round to nearest even. An integer dtype drops the fraction, and refuses what is then out
// of its range, with BAD_PARAM.
NineToothedResult convert_scalar(const char *name, double value, int dtype, int64_t &bits) noexcept;

// A uint64 takes the bits as they are, since no wider type can carry it.
NineToothedResult convert_scalar(const char *name, int64_t value, int dtype,
                                 int64_t &bits) noexcept;

// From host memory that holds the dtype itself, at any alignment.
int64_t read_scalar(const void *data, int dtype) noexcept;

// The number that a scalar's bits stand for.
double scalar_value(int64_t bits, int dtype) noexcept;

} // namespace ninetoothed::core

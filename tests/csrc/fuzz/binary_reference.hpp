// The binary operators as docs/binary.md states them, one element at a time.
#pragma once

#include "numbers.hpp"

constexpr int refused_types = -1;

// The dtype that the work is done in, or `refused_types`.
int work_type(int op, int c, int a, int b);

// Whether `c` is what `a op b` may give in the dtype of `c`.
bool is_right(int op, int work, int c_dtype, Number c, Number a, Number b);

// `device_print`, to the standard output.
#pragma once

#include <stdio.h>

#include "kernel.hpp"

namespace {

template <class... Values>
void print(const char *format, const Position &position, Values... values) {
    printf(format, position.id[0], position.id[1], position.id[2], values...);
    fflush(stdout);
}

} // namespace

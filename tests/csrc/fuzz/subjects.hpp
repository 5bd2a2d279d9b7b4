// The operators that are fuzzed, with what each takes and what it should give.
#pragma once

#include "numbers.hpp"

#include <ninetoothed/operator.h>

#include <string>

struct Subject {
    enum class Kind { alike, broadcast, lettered };

    // Its record is ../records/<name>.json.
    const char *name;
    Kind kind;
    // For each array, the output last: a letter for each size, if the kind is `lettered`.
    std::vector<std::string> arrays;
    // Whether a float32 comes before the output.
    bool has_scalar;
    // The grid has the ranks if there are any, the dtypes, and then perhaps one block size.
    std::vector<int> ranks, dtypes;
    int block_size;
    // The output's elements, from those of the inputs, stretched if need be.
    std::vector<Number> (*reference)(const std::vector<Operand> &operands,
                                     const std::vector<std::vector<Number>> &inputs, double scalar);
    // Today's generator's code for the CPU, or null if it has not been built.
    const NineToothedOperator *built;
    // What it may refuse besides.
    Results limits = 0;
    // Whether it is an operator function, which checks shapes at every entry point.
    bool has_steps = false;
};

const std::vector<Subject> &subjects();

// The subject's kept record, for the GPU. Unless it `repeats`, it works each call out afresh.
const NineToothedOperator *kept_operator(const Subject &subject, bool repeats);

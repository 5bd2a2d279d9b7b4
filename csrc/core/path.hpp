// The paths of an operator function: `Path` in python/ninetoothed/_launch/steps.py.
#pragma once

#include "core/real.hpp"

#include <ninetoothed.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ninetoothed::core {

class Json;
struct Record;
struct Specialization;

// A float that is worked out from sizes and scalars. Its operands come before it in the path.
struct Real {
    using Operation = RealOperation;
    Operation operation;
    int64_t first, second;
};

struct StepArgument {
    enum class Kind { constant, view, integer, real, scalar };
    Kind kind;
    // Among the path's values, its reals or the function's parameters. A view's offset is followed
    // by its sizes and strides.
    int position = 0;
    // Of a view. The base is a parameter of the function, or past those, a scratch array.
    int base = 0, rank = 0;
};

struct Step {
    // Among the record's specializations.
    int callee;
    std::vector<StepArgument> arguments;
    // Among the path's values. If it is 0, the step is passed over.
    std::optional<int> condition;
};

// Its members are positions among the path's values, but for the parameter.
struct Scratch {
    // In bytes.
    int size;
    // If the condition holds, a parameter, or past those an earlier scratch array, stands in.
    struct Substitute {
        int condition, parameter, offset;
    };
    std::optional<Substitute> substitute;
};

struct Path {
    int device;
    std::vector<int> guards;
    // The GPUs that it was traced for; none if it suits all.
    std::vector<int> architectures;
    // Which setting of the tuned parameters it was traced with.
    int candidate;
    // If the function raises here, the last is one that always fails.
    std::vector<int> checks;
    // The nodes that a call evaluates.
    std::vector<int> values;
    std::vector<Scratch> scratch;
    std::vector<Real> reals;
    std::vector<Step> steps;

    bool suits(int traced_architecture) const noexcept;
};

// The numbers that the steps of a path are given in one call.
struct PathNumbers {
    // By parameter: the bits of each of the function's scalars.
    std::vector<int64_t> scalars;
    // One for each of the path's values, and for each of its reals.
    std::vector<int64_t> integers;
    std::vector<double> reals;

    // From the other two. `reals` has its size already.
    void work_out_reals(const Path &path, const Specialization &function) noexcept;
    // The bits of a number that a step takes as its parameter `name`.
    NineToothedResult convert(const StepArgument &number, const char *name, int dtype,
                              int64_t &bits) const noexcept;
};

// The architecture whose paths a GPU takes: its own, or else the latest whose code it can run. 0 if
// there is none.
int traced_architecture(const std::vector<Path> &paths, int architecture) noexcept;

// Throws Malformed. The record's specializations from `first_callee` on are those of the steps. It
// notes in the function's parameters which the steps read or write.
Path read_path(const Json &json, const Record &record, Specialization &function,
               size_t first_callee);

} // namespace ninetoothed::core

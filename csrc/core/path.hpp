// The paths of an operator function: `Path` in python/ninetoothed/_launch/steps.py.
#pragma once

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
    enum class Operation {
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
        maximum
    };
    Operation operation;
    int64_t first, second;
};

struct StepArgument {
    enum class Kind { constant, view, integer, real };
    Kind kind;
    // Among the path's values or its reals. A view's offset is followed by its sizes and strides.
    int position = 0;
    // Of a view. The base is a parameter of the function, or past those, a scratch array.
    int base = 0, rank = 0;
};

struct Step {
    // Among the record's specializations.
    int callee;
    std::vector<StepArgument> arguments;
};

// The steps that read or write a parameter or a scratch array.
struct Life {
    int first_step = INT32_MAX, last_step = -1;
    bool written = false;

    bool is_used() const noexcept { return last_step >= 0; }
    bool meets(const Life &other) const noexcept {
        return first_step <= other.last_step && other.first_step <= last_step;
    }
};

struct Path {
    int device;
    std::vector<int> guards;
    // The GPUs that it was traced for; none if it suits all.
    std::vector<int> architectures;
    // The check whose message a call gets, if the function raises here.
    std::optional<int> refusal;
    // The nodes that a call evaluates. The first are the sizes of the scratch arrays, in bytes.
    std::vector<int> values;
    size_t scratch_count;
    std::vector<Real> reals;
    std::vector<Step> steps;
    // For each base.
    std::vector<Life> lives;

    bool suits(int traced_architecture) const noexcept;
};

// The architecture whose paths a GPU takes: its own, or else the latest whose code it can run. 0 if
// there is none.
int traced_architecture(const std::vector<Path> &paths, int architecture) noexcept;

// Throws Malformed. The record's specializations from `first_callee` on are those of the steps.
Path read_path(const Json &json, const Record &record, const Specialization &function,
               size_t first_callee);

} // namespace ninetoothed::core

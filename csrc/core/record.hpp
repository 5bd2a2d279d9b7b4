// The launch record, as python/ninetoothed/_package/record.py writes it. An `int` here is a
// position in one of the record's tables, and has been checked.
#pragma once

#include "core/device.hpp"
#include "core/path.hpp"

#include <ninetoothed.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace ninetoothed::core {

// A parameter as `<op>_run` takes it, which is the same at every point.
struct Slot {
    enum class Type { array, real, integer, omitted };
    std::string name;
    Type type;
};

struct GridParameter {
    struct Value {
        int key;
        std::string spelling;
    };
    std::string name;
    // Whether `<op>_run` takes its key.
    bool open;
    std::vector<Value> values;
};

// An expression. Its operands come before it in the table.
struct Node {
    enum class Operation {
        constant,        // value
        first_program,   //
        processors,      //
        address,         // parameter
        scalar,          // parameter
        apart,           // parameter
        same_address,    // parameter, parameter
        size,            // parameter, dimension
        stride,          // parameter, dimension
        group_rank,      // group
        group_size,      // group, position
        group_stride,    // group, position
        walk_rank,       //
        walk_count,      //
        walk_copies,     //
        walk_size,       // position
        walk_multiplier, // position
        walk_shift,      // position
        walk_stride,     // parameter, position
        // The rest have two nodes.
        add,
        multiply,
        floor_divide,
        modulo,
        minimum,
        maximum,
        less,
        equal,
        real // The nodes are followed by a word for `real`. Floats are held as their bits.
    };
    Operation operation;
    int64_t first, second;
    RealOperation real = RealOperation::constant;
    // The parameter, if the node is its address, with anything added, or rounded down to a vector.
    // When the array moves by whole vectors, the node's value moves as far.
    int moves_with = -1;

    // The node's value if it is a constant power of two, or else 0.
    int64_t power_of_two() const noexcept {
        return operation == Operation::constant && first > 0 && (first & (first - 1)) == 0 ? first
                                                                                           : 0;
    }
};

struct Group {
    int parameter;
    std::vector<int> dimensions;
};

struct Guard {
    int condition;
    std::string description;
};

struct Check {
    int condition;
    std::string message;
    std::vector<int> values;
};

// How a program uses an array: `Footprint` in python/ninetoothed/_launch/launch.py.
struct Footprint {
    enum class Reach { arranged, indexed, jagged };
    Reach reach;
    bool filled;
    // Parameters.
    std::vector<int> alike, after, looped;
    // Dimensions.
    std::vector<int> stepped;
};

// A parameter at one point.
struct Parameter {
    enum class Kind { array, scalar, constant };
    static constexpr int64_t any_size = -1;
    Kind kind;
    int dtype;
    std::vector<int64_t> shape;
    // Read or written, rather than only measured.
    bool touched;
    bool read, written;
    // Raw pointers have none, nor has anything that the first release built.
    std::optional<Footprint> footprint;
    // Whether `launch_<op>` looks at the argument at all.
    bool needed = true;
    // Whether it takes an array that an operator function returns.
    bool returned = false;
};

struct Variant {
    std::string name;
    int kernel;
    std::vector<int> guards, arguments, grid;
    // Which setting of the tuned parameters it has. Those with 0 run where nothing was tuned.
    int candidate = 0;
    // Whether it runs on the planner's walk, though its specialization does not broadcast.
    bool planned = false;
};

// What won on one architecture at one size.
struct TunedEntry {
    int device, architecture;
    // For each parameter, its sizes; none if they do not count.
    std::vector<std::vector<int64_t>> shapes;
    // Those whose variants a call tries.
    std::vector<int> candidates;
    std::string description;
    // The greatest distance at which it applies to a call, or 0 for any.
    int64_t reach = 0;
};

struct Specialization {
    std::vector<Parameter> parameters;
    std::vector<int> checks;
    int programs;
    std::vector<Variant> variants;
    // Whether its kernels run on the planner's walk, and so take arrays of any rank.
    bool broadcasts;
    std::vector<TunedEntry> tuned = {};
    // An operator function has these, and no variants.
    std::vector<Path> paths = {};
    // Whether those are right even for calls that fail its checks.
    bool optional_checks = false;
    // Of a callee, which is what a step runs: the names for messages.
    bool is_callee = false;
    std::string name = {};
    std::vector<std::string> parameter_names = {};
    // Of a kernel: paths that a call tries before the variants of the same candidate.
    std::vector<Path> shortcuts = {};
};

struct Point {
    std::vector<int> keys;
    int specialization;
};

// Why a kernel has no code for an architecture that it was to be built for.
struct TooLarge {
    int architecture;
    std::string reason;
};

struct Record {
    std::string name;
    std::vector<Slot> slots;
    std::vector<GridParameter> grid;
    std::vector<Node> nodes;
    std::vector<Group> groups;
    std::vector<Guard> guards;
    std::vector<Check> checks;
    std::vector<int> kernel_devices;
    std::vector<LaunchNeeds> kernel_needs;
    // For each kernel, in order of architecture.
    std::vector<std::vector<TooLarge>> kernel_too_large;
    // Those of the points, and then the callees.
    std::vector<Specialization> specializations;
    std::vector<Point> points;
    bool has_paths = false;
};

// Refuses a newer format with a result, and throws Malformed for a damaged record.
NineToothedResult read_record(const char *text, Record &record);

} // namespace ninetoothed::core

// A specialization's expressions, compiled to straight-line code over 64-bit registers.
//
// The code is cut into sections, and a call runs only those that it needs: the count of programs,
// the checks, and then one variant after another until one runs to its end. A section stops at the
// first condition that fails, or at an overflow. Every section may use what the first computed.
#pragma once

#include "core/device.hpp"
#include "core/record.hpp"

#include <cstring>
#include <map>
#include <set>

namespace ninetoothed::core {

// Constants lie below register 0. From 0 up come the call's inputs, and then results.
using Register = int16_t;

struct Instruction {
    enum class Code : uint16_t {
        add,
        multiply,
        floor_divide,
        modulo,
        // Division and remainder by a power of two.
        shift,
        mask,
        minimum,
        maximum,
        less,
        equal,
        // It takes two instructions. The second's `result` is a RealOperation.
        real,
        // `result` is the position of the group.
        collapse,
        // For the rest, `result` is the position of the condition in its section.
        require_less,
        require_equal,
        stop
    };
    Code code;
    Register result, left, right;
};

class Program {
public:
    // Where a section starts.
    using Section = uint32_t;
    static constexpr int passed = -1;

    // Why a section stopped early.
    struct Failure {
        // One past the last condition, if it stopped after them all.
        int condition;
        bool overflowed;
    };

    struct Values {
        Section section;
        std::vector<Register> registers;
    };

    struct Choice {
        const Variant *variant;
        // Its guards, its arguments and its grid.
        Section section;
        std::vector<Register> arguments;
        Register grid[grid_rank];
        bool takes_first_program;
        // The position of each argument that is an address or a scalar, and of its parameter.
        std::vector<std::pair<int, int>> passed_whole;
        // The same for each other argument that moves with an address.
        std::vector<std::pair<int, int>> moved;
    };

    // Throws Malformed. The record must outlive the program.
    Program(const Record &record, const Specialization &specialization);

    size_t register_bytes() const noexcept { return sizeof(int64_t) * register_count_; }

    // Prepares `register_bytes()` of memory, and returns where register 0 lies in it.
    int64_t *start(void *memory) const noexcept {
        std::memcpy(memory, constants_.data(), sizeof(int64_t) * constants_.size());
        return static_cast<int64_t *>(memory) + constants_.size();
    }

    // Returns `passed`, or else something to give to `failure`.
    int run(Section section, int64_t *registers) const noexcept;
    Failure failure(int stopped) const noexcept;

    // For each parameter: its address or its bits, then its sizes, then its strides.
    std::vector<Register> inputs;
    Register first_program, processors;
    // Where the `WalkRegisters` lie, if any variant runs on a walk.
    Register walk = 0;
    Values programs;
    Section checks;
    // For each check, the values in its message.
    std::vector<Values> messages;
    // By device type, fastest first.
    std::vector<Choice> choices[device_type_count];
    // For each path or shortcut: its guards, its checks, and then its values.
    std::vector<Values> paths;
    // The values in the messages of the paths' checks, by their positions in the record.
    std::map<int, Values> path_messages;
    // For each parameter that a path asks about: where to put whether it is apart from all others.
    std::map<int, Register> apart;
    // The scalars that an expression reads, rather than passing them on whole.
    std::set<int> inspected;
    // The parameters whose addresses a path compares with others'.
    std::set<int> compared;
    // By device type: whether it has a variant or a path.
    bool serves[device_type_count] = {};
    bool has_shortcuts[device_type_count] = {};
    // Whether any expression reads `processors`.
    bool counts_processors = false;

private:
    class Compiler;

    struct Collapse {
        std::vector<Register> sizes;
        int rank_of_array;
        // The rank, which is 0 until it is known; above it, a size and a stride for each position.
        Register output;
    };

    static void collapse(const Collapse &group, int64_t *registers) noexcept;

    std::vector<int64_t> constants_;
    std::vector<Instruction> code_;
    std::vector<Collapse> groups_;
    int register_count_ = 0;
};

} // namespace ninetoothed::core

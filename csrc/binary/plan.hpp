// A planned binary operator, and the one interface that a device gives it.
#pragma once

#include "core/plan.hpp"

#include <ninetoothed/detail/binary_abi.hpp>

#include <cstddef>
#include <initializer_list>
#include <new>
#include <type_traits>

namespace ninetoothed::binary {

// The operands' places in every array of three.
constexpr int c_operand = 0, a_operand = 1, b_operand = 2, operand_count = 3;
constexpr const char *operand_names[operand_count] = {"c", "a", "b"};

struct Plan;

// The first byte of each operand's walk.
struct Pointers {
    char *c;
    const char *a, *b;
};

// All that a device does. It sees only plans that are valid and have elements.
struct Device {
    // Chooses the code for a plan, and keeps its choice in `plan.emplace_prepared<...>()`.
    NineToothedResult (*prepare)(Plan &plan) noexcept;
    // Each input is either apart from the output, or is the very same elements.
    NineToothedResult (*run)(const Plan &plan, const Pointers &pointers,
                             NineToothedStream stream) noexcept;
};

extern const Device cpu_device, cuda_device;

// A plan owns nothing, so it may live on the stack and be copied.
struct Plan {
    const Device *device;
    int device_index;
    int dtypes[operand_count];
    int64_t element_count;
    core::Plan<operand_count> walk;

    core::Span spans[operand_count];

    // What to compute: a user's operator if there is one, else `op` in `work_type`.
    const detail::CustomOperator *custom;
    NineToothedBinaryOp op;
    int work_type;

    // On the GPU one input may be a number in the work type, which the launch carries. Its walk
    // then repeats the other input's. `operand` is `c_operand` if there is none.
    struct {
        int operand;
        uint64_t bits;
    } number;

    int element_size(int operand) const { return core::data_type_size(dtypes[operand]); }

    template <typename State>
    State &emplace_prepared() {
        static_assert(sizeof(State) <= sizeof prepared_ && std::is_trivially_copyable_v<State>);
        return *new (prepared_) State;
    }

    template <typename State>
    const State &prepared() const {
        return *std::launder(reinterpret_cast<const State *>(prepared_));
    }

private:
    alignas(std::max_align_t) std::byte prepared_[512];
};

using Arrays = const NineToothedArray *[operand_count];

// Checks the arrays, all but their `data`, and leaves `plan.walk` on the caller's own axes.
NineToothedResult broadcast(Plan &plan, const Arrays &arrays) noexcept;

// Finishes a plan after `broadcast`, for a built-in operator.
NineToothedResult choose_operator(Plan &plan, NineToothedBinaryOp op) noexcept;

// Runs a finished plan on the arrays' `data`, however they overlap.
NineToothedResult calculate(const Plan &plan, void *c, const void *a, const void *b,
                            NineToothedStream stream) noexcept;

} // namespace ninetoothed::binary

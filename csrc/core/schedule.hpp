// All that a call will queue, worked out before any of it is: so a refused call writes nothing, and
// a repeated one only puts in its addresses and scalars.
//
// A schedule is made before there is memory for its scratch, which has made-up addresses meanwhile.
// Each address in it is kept as a distance from a *base*: a parameter, the scratch, or the copies
// of inputs that overlap an output. The scratch of shortcuts lies among those copies.
#pragma once

#include "core/plan.hpp"
#include "core/program.hpp"

namespace ninetoothed::core {

class Schedule {
public:
    // Of each scratch array and each copy.
    static constexpr int64_t alignment = 256;
    // No real array lies near these.
    static constexpr int64_t made_up_scratch = 2 * max_array_bytes;
    static constexpr int64_t made_up_copies = 4 * max_array_bytes;
    static constexpr int64_t made_up_arrays = 6 * max_array_bytes;

    static constexpr int64_t align(int64_t bytes) { return (bytes + alignment - 1) & -alignment; }

    // Starts afresh. `values` has each parameter's address, or a scalar's bits.
    void start(const Specialization &specialization, const Program &program, const int64_t *values);

    // How much has been added so far.
    struct Mark {
        size_t actions = 0, arguments = 0, addresses = 0, numbers = 0;
        int64_t array_bytes = 0, copies_in_use = 0, kernel_bytes = 0, copy_bytes = 0;
    };
    Mark mark() const noexcept;
    // Takes back what was added since. It keeps the values, and where the call runs.
    void go_back_to(const Mark &mark) noexcept;

    int scratch_base() const noexcept { return static_cast<int>(values_.size()) - 2; }
    int copies_base() const noexcept { return scratch_base() + 1; }

    // Notes where the call runs. `queue` has been entered.
    void settle(const Device &device, int given_index, const Queue &queue) noexcept;
    // Room for a copy or a shortcut's scratch, until `copies_in_use` is set back. Returns its
    // made-up address.
    NineToothedResult reserve_copy(int64_t bytes, void *&memory) noexcept;
    void add_copy(const void *to, int from_base, const void *from, int64_t bytes);
    NineToothedResult add_launch(const Kernel &kernel, const Program::Choice &choice,
                                 const Specialization &specialization, const uint64_t *arguments,
                                 const int64_t *grid);
    // Once for each array with elements that the call reads or writes. `matters` is whether
    // the call would be another if this array overlapped another one in another way.
    void add_array(int slot, Span span, bool matters);

    // For a function, whose numbers are in `path_numbers`.
    void follow(const Path &path) noexcept { path_ = &path; }
    // Notes that the launches would be others if any scalar changed.
    void depend_on_scalars();
    // Notes that the launches would be others if this number changed.
    void depend_on(const StepArgument &number);

    // Puts in the scalars of a call whose layouts are those of the first. If it cannot serve that
    // call, it returns false, and must be made again.
    bool adapt(const int64_t *values) noexcept;

    // With room to align a workspace, which may start anywhere.
    size_t workspace_size() const noexcept {
        const int64_t bytes = scratch_bytes() + copy_bytes_;
        return bytes > 0 ? bytes + alignment - 1 : 0;
    }

    // Not a result of the C interface: the stream is on another GPU than it was, or the number of
    // threads has changed. Nothing was queued.
    static constexpr NineToothedResult outdated = -1;

    // With no workspace, it finds its own. One that is given has `workspace_size()` bytes.
    NineToothedResult run(const Record &record, NineToothedStream stream, const int64_t *values,
                          void *workspace) noexcept;

    // For each parameter of the kernel that is being added, the base that its array lies in.
    std::vector<int> bases;
    // The step that is being added; null for a lone kernel.
    const Step *step = nullptr;
    PathNumbers path_numbers;
    // Whether a shortcut's steps are being added, whose numbers are never put in again.
    bool is_in_shortcut = false;
    // For the call that makes the schedule. A function may have too many for the stack.
    std::vector<int64_t> registers;
    // The bytes of the scratch arrays, and of the copies that are still needed.
    int64_t array_bytes = 0, copies_in_use = 0;
    // What the paths were chosen for; 0 if the call has none.
    int processors = 0;

private:
    // A launch, or with no kernel a copy, whose arguments are where to, where from and the bytes.
    struct Action {
        const Kernel *kernel;
        int first_argument, argument_count;
        int64_t grid[grid_rank];
    };

    struct Address {
        int argument, base;
        uint64_t distance;
    };

    // A kernel's argument that may change with the call's scalars.
    struct Number {
        int argument;
        // With none, it is this parameter of a lone kernel.
        const StepArgument *source;
        int slot, dtype;
    };

    struct Array {
        int slot;
        Span span;
        bool matters;
    };

    // Two of `arrays_`, of which one matters.
    struct Pair {
        int first, second;
        bool met;
    };

    int64_t scratch_bytes() const noexcept { return array_bytes + kernel_bytes_; }
    int64_t distance(const Pair &pair, const int64_t *values) const noexcept;
    bool put_in_scalars(const int64_t *values) noexcept;
    void add_address(size_t argument, int base);
    NineToothedResult check_workspace(const Record &record, const void *workspace,
                                      const int64_t *values) const noexcept;
    NineToothedResult queue_all(Queue &queue, const int64_t *values, uint64_t scratch) noexcept;

    const Device *device_ = nullptr;
    // The queue's index as the call gave it, and as the device settled it.
    int given_index_ = 0, index_ = 0;
    // As when the schedule was made, followed by the two made-up bases.
    std::vector<int64_t> values_;
    const Specialization *specialization_ = nullptr;
    const Path *path_ = nullptr;
    // All the scalar parameters, and those that must not change.
    std::vector<int> scalars_, fixed_scalars_;
    std::vector<Number> numbers_;
    std::vector<Action> actions_;
    std::vector<uint64_t> arguments_;
    std::vector<Address> addresses_;
    std::vector<Array> arrays_;
    std::vector<Pair> pairs_;
    // The most that one launch needs for its programs, which lies after the scratch arrays.
    int64_t kernel_bytes_ = 0;
    int64_t copy_bytes_ = 0;
};

} // namespace ninetoothed::core

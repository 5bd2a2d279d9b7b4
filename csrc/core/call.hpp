// One call of an operator, worked out in full: its checks, its variant and its launch.
#pragma once

#include "core/arguments.hpp"
#include "core/input_copy.hpp"
#include "core/operator.hpp"
#include "core/recent_calls.hpp"
#include "core/walk.hpp"

namespace ninetoothed::core {

class Call {
public:
    // Not a result of the C interface: a call with no schedule may take a shortcut, and so must be
    // made again with one. Nothing was queued.
    static constexpr NineToothedResult needs_schedule = -2;

    static size_t memory_needed(const Operator &op, const Point &point) noexcept {
        return op.programs[point.specialization].register_bytes();
    }

    // A call that launches, and is remembered by this key.
    Call(const Operator &op, const Point &point, const CallKey &key, NineToothedStream stream,
         void *memory) noexcept
        : Call(op, point, point.specialization, &key, nullptr, stream, memory) {}

    // A call, of the point's specialization or of a step's, that only adds to a schedule.
    Call(const Operator &op, const Point &point, int specialization, Schedule &schedule,
         NineToothedStream stream, void *memory) noexcept
        : Call(op, point, specialization, nullptr, &schedule, stream, memory) {}

    NineToothedResult run(RunArguments arguments);
    NineToothedResult launch(LaunchArguments arguments);

    // For a caller with a plan of its own, who has dealt with overlap: the scalars, then the walk.
    void set_scalar(int slot, int64_t bits) noexcept { *input(slot) = bits; }
    NineToothedResult run_planned(int device_type, int device_index, Walk &walk);

private:
    friend class FunctionCall;

    Call(const Operator &op, const Point &point, int specialization, const CallKey *key,
         Schedule *schedule, NineToothedStream stream, void *memory) noexcept
        : op_(op), point_(point), key_(key), schedule_(schedule),
          specialization_(op.record.specializations[specialization]),
          program_(op.programs[specialization]), rules_(op.overlap_rules[specialization]),
          registers_(program_.start(memory)), queue_{stream, Queue::any_index} {}

    const char *name() const noexcept {
        return (specialization_.is_callee ? specialization_.name : op_.record.name).c_str();
    }
    const char *name_of(size_t slot) const noexcept {
        return specialization_.is_callee ? specialization_.parameter_names[slot].c_str()
                                         : op_.record.slots[slot].name.c_str();
    }
    int64_t *input(size_t slot) const noexcept { return registers_ + program_.inputs[slot]; }

    NineToothedResult bind_array(size_t slot, const NineToothedArray &array) noexcept;
    // For a step, whose fixed sizes no search for a point has compared.
    NineToothedResult bind_view(size_t slot, const NineToothedArray &view) noexcept;
    // Once all is bound.
    NineToothedResult start(int device_type, bool checked);
    NineToothedResult check_arguments(bool checked);
    NineToothedResult dispatch(int device_type, bool checked);
    NineToothedResult choose_and_launch(int device_type);
    void remember(const Program::Choice &choice, const Device &device, const Kernel &kernel,
                  int given_index) const noexcept;
    NineToothedResult launch_parts(const Program::Choice &choice, const Kernel &kernel);
    NineToothedResult launch_with_scratch(const Kernel &kernel, uint64_t *arguments, int count,
                                          const int64_t *grid) noexcept;

    // In shortcut.cpp. With a schedule, it sets `is_taken` if a shortcut was added to it.
    NineToothedResult try_shortcuts(int device_type, int candidate, bool &is_taken);

    // In broadcast.cpp and walk.cpp.
    NineToothedResult broadcast(int device_type);
    NineToothedResult run_apart(int device_type, Walk &walk, int output_count, int next);
    NineToothedResult replace_input(int device_type, Walk &walk, int output_count, int index,
                                    InputCopy &copy);
    // The arrays that the kernel uses, the outputs first. Returns how many those are.
    int list_operands(Walk &walk) const noexcept;
    NineToothedResult run_in_parts(int device_type, Walk &walk);
    void bind_walk(const Walk &walk) noexcept;

    // In overlap.cpp. `views` has the arrays of `rules_`, with a rank of -1 for an empty one.
    NineToothedResult launch_despite_overlap(int device_type);
    NineToothedResult launch_on_copies(int device_type, const View *views, const bool *copied,
                                       size_t next);
    NineToothedResult check_repeats(const View *views, const OverlapRules::Array &output) const;
    View view_of(int slot) const noexcept;
    void find_what_is_apart() noexcept;

    // In planned.cpp. Binds a walk for the planned variants, or else says what they need.
    const char *try_to_plan() noexcept;

    // In call_messages.cpp.
    [[gnu::cold]] NineToothedResult refuse_check(int stopped) const;
    // The values have been worked out. The result depends on whether the node `cause` reads
    // strides.
    [[gnu::cold]] NineToothedResult refuse_with(const Check &check, const Program::Values &values,
                                                int cause) const;
    [[gnu::cold]] NineToothedResult refuse_repeats(size_t slot, const View &output) const;
    [[gnu::cold]] NineToothedResult refuse_shapes(const std::string &reason,
                                                  bool for_strides = false) const;
    [[gnu::cold]] NineToothedResult refuse_variants(int device_type, int stopped) const;
    [[gnu::cold]] std::string describe_refusal(const Program::Choice &choice, int stopped,
                                               const Operator::Loaded *loaded = nullptr) const;
    [[gnu::cold]] void log(int device_type, const std::string &event) const;

    const Operator &op_;
    const Point &point_;
    // One of these two is null.
    const CallKey *const key_;
    Schedule *const schedule_;
    const Specialization &specialization_;
    const Program &program_;
    const OverlapRules &rules_;
    int64_t *const registers_;
    Queue queue_;
    // A walk in several parts is gone through twice, in a queue that has been entered already.
    enum class Pass { only, loading, launching } pass_ = Pass::only;
    bool has_copies_ = false;
    // Whether the kernel may read from one array what it wrote to another.
    bool relies_on_overlap_ = false;
    // Whether the call failed since none of the code that suits it runs on this device.
    bool lacks_code_ = false;
};

} // namespace ninetoothed::core

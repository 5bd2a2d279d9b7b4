#include "core/scheduled_call.hpp"

#include "core/call.hpp"
#include "core/error.hpp"

#include <array>
#include <type_traits>

namespace ninetoothed::core {
namespace {

// A function has more arrays than a kernel.
using ScheduleKey = BasicCallKey<512>;

// It points into its operator's tables, which is safe because no other operator has its key.
struct RecentSchedule {
    std::vector<uint64_t> key;
    Schedule schedule;
};

constexpr int table_bits = 6;
using Table = std::array<std::unique_ptr<RecentSchedule>, 1 << table_bits>;

// These have no destructors, so that a call from a later destructor still finds them valid.
thread_local Table *table = nullptr;
thread_local bool thread_is_ending = false;

struct FreeAtThreadExit {
    ~FreeAtThreadExit() {
        delete std::exchange(table, nullptr);
        thread_is_ending = true;
    }
};

// Takes an entry out of this thread's table, and puts it back at the end of the scope. Meanwhile a
// compiler may run, and make calls of its own.
class Borrowed {
public:
    explicit Borrowed(const ScheduleKey &key) {
        if (!table && !thread_is_ending) {
            thread_local const FreeAtThreadExit owner;
            table = new Table;
        }
        home_ = table ? &(*table)[key.position(table_bits)] : nullptr;
        entry_ = home_ && *home_ ? std::move(*home_) : std::make_unique<RecentSchedule>();
    }
    Borrowed(const Borrowed &) = delete;
    ~Borrowed() {
        if (home_) {
            *home_ = std::move(entry_);
        }
    }

    RecentSchedule *operator->() const noexcept { return entry_.get(); }

private:
    std::unique_ptr<RecentSchedule> *home_;
    std::unique_ptr<RecentSchedule> entry_;
};

NineToothedArray array_of(RunArguments arguments, size_t slot, const Parameter &) noexcept {
    return *arguments.array(slot);
}

NineToothedArray array_of(LaunchArguments arguments, size_t slot,
                          const Parameter &parameter) noexcept {
    return arguments.array(slot, parameter);
}

template <typename Arguments>
NineToothedResult make_schedule(const Operator &op, const Point &point, NineToothedStream stream,
                                Arguments arguments, const int64_t *values, Schedule &schedule) {
    const Specialization &specialization = op.record.specializations[point.specialization];
    schedule.start(specialization, values);
    void *memory = __builtin_alloca(Call::memory_needed(op, point));
    Call call(op, point, point.specialization, schedule, stream, memory);
    if constexpr (std::is_same_v<Arguments, RunArguments>) {
        NINETOOTHED_TRY(call.run(arguments));
    } else {
        NINETOOTHED_TRY(call.launch(arguments));
    }
    int slot = 0;
    for (const Parameter &parameter : specialization.parameters) {
        if (parameter.kind == Parameter::Kind::array && parameter.touched) {
            const NineToothedArray array = array_of(arguments, slot, parameter);
            const int size = data_type_size(array.dtype);
            ArrayLayout layout;
            NINETOOTHED_TRY(check_layout(op.record.slots[slot].name.c_str(), &array, layout));
            if (layout.element_count > 0) {
                const Span span = {layout.lowest_offset * size, (layout.highest_offset + 1) * size};
                schedule.add_array(slot, span, parameter.written);
            }
        }
        ++slot;
    }
    return NINETOOTHED_SUCCESS;
}

template <typename Arguments>
NineToothedResult run(const Operator &op, const Point &point, NineToothedStream stream,
                      Arguments arguments, const Workspace *workspace) {
    const auto &parameters = op.record.specializations[point.specialization].parameters;
    auto *values =
        static_cast<int64_t *>(__builtin_alloca(sizeof(int64_t) * parameters.size() + 1));
    ScheduleKey key(2 * op.serial + std::is_same_v<Arguments, RunArguments>);
    key.add(reinterpret_cast<uintptr_t>(&point));
    if constexpr (std::is_same_v<Arguments, LaunchArguments>) {
        key.add(arguments.device_type);
    }
    size_t slot = 0;
    for (const Parameter &parameter : parameters) {
        if (parameter.kind == Parameter::Kind::array) {
            const NineToothedArray array = array_of(arguments, slot, parameter);
            key.add(array, op.scheduled_address_bits);
            values[slot] = reinterpret_cast<intptr_t>(array.data);
        } else {
            NINETOOTHED_TRY(arguments.scalar(op.record, slot, parameter, values[slot]));
        }
        ++slot;
    }
    if (op.logs) {
        key.spoil();
    }

    const Borrowed recent(key);
    Schedule &schedule = recent->schedule;
    if (key.is(recent->key) && schedule.suits(values)) {
        const NineToothedResult result = schedule.run(op.record, stream, values, workspace);
        if (result != Schedule::outdated) {
            return result;
        }
    }
    recent->key.clear();
    NINETOOTHED_TRY(make_schedule(op, point, stream, arguments, values, schedule));
    key.save(recent->key);
    const NineToothedResult result = schedule.run(op.record, stream, values, workspace);
    return result != Schedule::outdated
               ? result
               : fail(NINETOOTHED_INTERNAL_ERROR, "the current GPU changed during a call of %s",
                      op.record.name.c_str());
}

} // namespace

NineToothedResult run_scheduled(const Operator &op, const Point &point, NineToothedStream stream,
                                RunArguments arguments, const Workspace *workspace) {
    return run(op, point, stream, arguments, workspace);
}

NineToothedResult run_scheduled(const Operator &op, const Point &point, NineToothedStream stream,
                                LaunchArguments arguments) {
    return run(op, point, stream, arguments, nullptr);
}

NineToothedResult measure_workspace(const Operator &op, const Point &point, RunArguments arguments,
                                    size_t &bytes) {
    const auto &parameters = op.record.specializations[point.specialization].parameters;
    std::vector<const void *> pointers(arguments.pointers, arguments.pointers + parameters.size());
    std::vector<NineToothedArray> arrays(parameters.size());
    const int64_t spacing = 2 * max_array_bytes / (parameters.size() + 1) & -Schedule::alignment;
    for (size_t slot = 0; slot < parameters.size(); ++slot) {
        if (parameters[slot].kind == Parameter::Kind::array && parameters[slot].touched &&
            !arguments.data(slot)) {
            arrays[slot] = *arguments.array(slot);
            arrays[slot].data = reinterpret_cast<void *>(Schedule::made_up_arrays + slot * spacing);
            pointers[slot] = &arrays[slot];
        }
    }
    const RunArguments placed{pointers.data()};
    std::vector<int64_t> values(parameters.size());
    for (size_t slot = 0; slot < parameters.size(); ++slot) {
        if (parameters[slot].kind == Parameter::Kind::array) {
            values[slot] = reinterpret_cast<intptr_t>(placed.data(slot));
        }
    }
    Schedule schedule;
    NINETOOTHED_TRY(make_schedule(op, point, nullptr, placed, values.data(), schedule));
    bytes = schedule.workspace_size();
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::core

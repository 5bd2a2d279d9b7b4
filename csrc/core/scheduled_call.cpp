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
    schedule.start(specialization, op.programs[point.specialization], values);
    schedule.registers.resize(Call::memory_needed(op, point) / sizeof(int64_t));
    Call call(op, point, point.specialization, schedule, stream, schedule.registers.data());
    if constexpr (std::is_same_v<Arguments, RunArguments>) {
        NINETOOTHED_TRY(call.run(arguments));
    } else {
        NINETOOTHED_TRY(call.launch(arguments));
    }
    int slot = 0;
    for (const Parameter &parameter : specialization.parameters) {
        const bool is_compared = op.programs[point.specialization].compared.count(slot) > 0;
        if (parameter.kind == Parameter::Kind::array && (parameter.touched || is_compared)) {
            const NineToothedArray array = array_of(arguments, slot, parameter);
            const int size = data_type_size(array.dtype);
            ArrayLayout layout;
            NINETOOTHED_TRY(check_layout(op.record.slots[slot].name.c_str(), &array, layout));
            if (layout.element_count > 0) {
                const Span span = {layout.lowest_offset * size, (layout.highest_offset + 1) * size};
                schedule.add_array(slot, span, parameter.written || is_compared);
            }
        }
        ++slot;
    }
    return NINETOOTHED_SUCCESS;
}

// Arrays with no data get made-up addresses, as all do with `ignores_data`.
NineToothedResult measure(const Operator &op, const Point &point, NineToothedStream stream,
                          RunArguments arguments, bool ignores_data, size_t &bytes) {
    const auto &parameters = op.record.specializations[point.specialization].parameters;
    const size_t count = parameters.size();
    const int64_t spacing = 2 * max_array_bytes / (count + 1) & -Schedule::alignment;
    std::vector<const void *> pointers(arguments.pointers, arguments.pointers + count);
    std::vector<NineToothedArray> arrays(count);
    std::vector<int64_t> values(count);
    for (size_t slot = 0; slot < count; ++slot) {
        if (parameters[slot].kind != Parameter::Kind::array) {
            NINETOOTHED_TRY(arguments.scalar(op.record, slot, parameters[slot], values[slot]));
            continue;
        }
        NineToothedArray &array = arrays[slot] = *arguments.array(slot);
        if (parameters[slot].touched && (ignores_data || !array.data)) {
            array.data = reinterpret_cast<void *>(Schedule::made_up_arrays + slot * spacing);
        }
        pointers[slot] = &array;
        values[slot] = reinterpret_cast<intptr_t>(array.data);
    }
    Schedule schedule;
    NINETOOTHED_TRY(
        make_schedule(op, point, stream, RunArguments{pointers.data()}, values.data(), schedule));
    bytes = schedule.workspace_size();
    return NINETOOTHED_SUCCESS;
}

// Leaves `memory` null if the call is to find its own, or needs none.
NineToothedResult accept(const Operator &op, const Point &point, NineToothedStream stream,
                         RunArguments arguments, const Workspace &workspace, size_t needed,
                         void *&memory) {
    const char *name = op.record.name.c_str();
    if (workspace.bytes < needed) {
        // Arrays that overlap take more, which a caller who asked with no addresses could not know.
        size_t promised;
        NINETOOTHED_TRY(measure(op, point, stream, arguments, true, promised));
        if (workspace.bytes >= promised) {
            return NINETOOTHED_SUCCESS;
        }
        return fail(NINETOOTHED_INSUFFICIENT_WORKSPACE,
                    "%s: the workspace has %zu bytes, but this call needs %zu; ask "
                    "%s_workspace_size",
                    name, workspace.bytes, needed, name);
    }
    if (needed > 0 && !workspace.memory) {
        return fail(NINETOOTHED_NULL_POINTER, "%s: the workspace has %zu bytes, but is NULL", name,
                    workspace.bytes);
    }
    memory = workspace.memory;
    return NINETOOTHED_SUCCESS;
}

template <typename Arguments>
NineToothedResult run(const Operator &op, const Point &point, NineToothedStream stream,
                      Arguments arguments, [[maybe_unused]] const Workspace *workspace) {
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
    const auto run_schedule = [&]() -> NineToothedResult {
        void *memory = nullptr;
        if constexpr (std::is_same_v<Arguments, RunArguments>) {
            if (workspace) {
                NINETOOTHED_TRY(accept(op, point, stream, arguments, *workspace,
                                       schedule.workspace_size(), memory));
            }
        }
        return schedule.run(op.record, stream, values, memory);
    };
    if (key.is(recent->key) && schedule.adapt(values)) {
        const NineToothedResult result = run_schedule();
        if (result != Schedule::outdated) {
            return result;
        }
    }
    recent->key.clear();
    NINETOOTHED_TRY(make_schedule(op, point, stream, arguments, values, schedule));
    key.save(recent->key);
    const NineToothedResult result = run_schedule();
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
    return measure(op, point, nullptr, arguments, false, bytes);
}

} // namespace ninetoothed::core

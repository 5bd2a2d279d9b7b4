// `<op>_run` and its kin: repeat a recent call if this one is like it, or else work it out.
#include "core/call.hpp"
#include "core/error.hpp"
#include "core/scheduled_call.hpp"

namespace ninetoothed::core {
namespace {

// No result of the C interface.
constexpr NineToothedResult not_repeated = -1;

CallKey start_key(const Operator &op, bool checked) noexcept {
    CallKey key(2 * op.serial + checked);
    if (!op.repeats_calls) {
        key.spoil();
    }
    return key;
}

template <typename Arguments>
NineToothedResult repeat(const Operator &op, RecentCall &recent, NineToothedStream stream,
                         const Arguments &arguments) noexcept {
    if (!recent.kernel) {
        return Call::needs_schedule;
    }
    const std::vector<Parameter> &parameters = recent.specialization->parameters;
    auto *values =
        static_cast<int64_t *>(__builtin_alloca(sizeof(int64_t) * parameters.size() + 1));
    size_t slot = 0;
    for (const Parameter &parameter : parameters) {
        if (parameter.kind == Parameter::Kind::array) {
            values[slot] = reinterpret_cast<intptr_t>(arguments.data(slot));
        } else {
            NINETOOTHED_TRY(arguments.scalar(op.record, slot, parameter, values[slot]));
        }
        ++slot;
    }
    if (!recent.overlaps_as_before(values)) {
        return not_repeated;
    }
    for (const auto &[argument, parameter] : recent.choice->passed_whole) {
        recent.arguments[argument] = static_cast<uint64_t>(values[parameter]);
    }

    Queue queue{stream, recent.given_index};
    const EnteredQueue entered(*recent.device, queue);
    NINETOOTHED_TRY(entered.result);
    if (queue.index != recent.index ||
        (recent.processors != 0 && recent.processors != recent.device->processors(queue))) {
        return not_repeated;
    }
    const int count = static_cast<int>(recent.choice->arguments.size());
    return recent.kernel->launch(queue, recent.arguments, count, recent.grid);
}

NineToothedResult run(const Operator &op, NineToothedStream stream, RunArguments arguments,
                      const int *keys) {
    CallKey key = start_key(op, true);
    for (size_t index = 0; index < op.points.open_key_count(); ++index) {
        key.add(keys[index]);
    }
    for (const int slot : op.points.array_slots()) {
        if (const NineToothedArray *array = arguments.array(slot)) {
            key.add(*array, op.address_bits);
        } else {
            key.spoil();
        }
    }
    RecentCall *recent = RecentCall::find(key);
    NineToothedResult result = recent ? repeat(op, *recent, stream, arguments) : not_repeated;
    if (result != not_repeated && result != Call::needs_schedule) {
        return result;
    }
    const Point *point;
    NINETOOTHED_TRY(op.points.find(arguments.pointers, keys, point));
    if (result == not_repeated) {
        void *memory = __builtin_alloca(Call::memory_needed(op, *point));
        result = Call(op, *point, key, stream, memory).run(arguments);
    }
    return result == Call::needs_schedule ? run_scheduled(op, *point, stream, arguments, nullptr)
                                          : result;
}

NineToothedResult run_in(const Operator &op, NineToothedStream stream, RunArguments arguments,
                         const int *keys, const Workspace *workspace) {
    const Point *point;
    NINETOOTHED_TRY(op.points.find(arguments.pointers, keys, point));
    return run_scheduled(op, *point, stream, arguments, workspace);
}

NineToothedResult launch(const Operator &op, NineToothedStream stream, LaunchArguments arguments,
                         const int *keys) {
    const Point *point;
    NINETOOTHED_TRY(op.points.find(keys, point));
    if (op.record.has_paths) {
        return run_scheduled(op, *point, stream, arguments);
    }
    CallKey key = start_key(op, false);
    key.add(reinterpret_cast<uintptr_t>(point));
    key.add(arguments.device_type);
    size_t slot = 0;
    for (const Parameter &parameter : op.record.specializations[point->specialization].parameters) {
        if (parameter.kind == Parameter::Kind::array) {
            key.add(arguments.array(slot, parameter), op.address_bits);
        }
        ++slot;
    }
    RecentCall *recent = RecentCall::find(key);
    NineToothedResult result = recent ? repeat(op, *recent, stream, arguments) : not_repeated;
    if (result == not_repeated) {
        void *memory = __builtin_alloca(Call::memory_needed(op, *point));
        result = Call(op, *point, key, stream, memory).launch(arguments);
    }
    return result == Call::needs_schedule ? run_scheduled(op, *point, stream, arguments) : result;
}

} // namespace
} // namespace ninetoothed::core

using namespace ninetoothed::core;

NineToothedResult ninetoothed_operator_run(const NineToothedOperator *op, NineToothedStream stream,
                                           const void *const *arguments, const int *keys) {
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        NINETOOTHED_TRY(Operator::open(op, opened));
        return opened->record.has_paths ? run_in(*opened, stream, {arguments}, keys, nullptr)
                                        : run(*opened, stream, {arguments}, keys);
    });
}

NineToothedResult ninetoothed_operator_run_in(const NineToothedOperator *op,
                                              NineToothedStream stream, void *workspace,
                                              size_t bytes, const void *const *arguments,
                                              const int *keys) {
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        NINETOOTHED_TRY(Operator::open(op, opened));
        const Workspace lent{workspace, bytes};
        return run_in(*opened, stream, {arguments}, keys, &lent);
    });
}

NineToothedResult ninetoothed_operator_workspace_size(const NineToothedOperator *op, size_t *bytes,
                                                      const void *const *arguments,
                                                      const int *keys) {
    if (!bytes) {
        return fail(NINETOOTHED_NULL_POINTER, "`bytes` is NULL");
    }
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        const Point *point;
        NINETOOTHED_TRY(Operator::open(op, opened));
        NINETOOTHED_TRY(opened->points.find(arguments, keys, point));
        return measure_workspace(*opened, *point, {arguments}, *bytes);
    });
}

NineToothedResult ninetoothed_operator_launch(const NineToothedOperator *op, int32_t device,
                                              NineToothedStream stream,
                                              const NineToothedTensor *const *tensors,
                                              const int *keys) {
    if (device < 0 || device >= device_type_count) {
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED, "there is no device type %d", device);
    }
    return without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        NINETOOTHED_TRY(Operator::open(op, opened));
        return launch(*opened, stream, {tensors, device}, keys);
    });
}

#include "core/operator.hpp"

#include "core/dependencies.hpp"
#include "core/error.hpp"
#include "core/json.hpp"
#include "core/tuning.hpp"

#include <algorithm>
#include <cstdlib>

namespace ninetoothed::core {
namespace {

std::atomic<uint64_t> operator_count{0};

template <typename Table>
std::vector<Table> for_each_specialization(const Record &record) {
    std::vector<Table> tables;
    tables.reserve(record.specializations.size());
    for (const Specialization &specialization : record.specializations) {
        tables.emplace_back(record, specialization);
    }
    return tables;
}

bool logging_is_on() {
    const char *value = std::getenv("NINETOOTHED_LOG");
    return value && *value && std::string_view(value) != "0";
}

} // namespace

Operator::Operator(const NineToothedOperator &source, Record read)
    : record(std::move(read)), points(record), programs(for_each_specialization<Program>(record)),
      overlap_rules(for_each_specialization<OverlapRules>(record)), logs(logging_is_on()),
      serial(++operator_count), repeats_calls(!logs), source_(source),
      loaded_(record.kernel_devices.size()) {
    const Dependencies dependencies = find_dependencies(record, false);
    address_bits |= dependencies.address_bits;
    repeats_calls &= !dependencies.on_scalars;
    scheduled_address_bits |= find_dependencies(record, true).address_bits;
}

void Operator::retire_kernels() const noexcept {
    for (const auto &head : loaded_) {
        for (const Loaded *loaded = head.load(); loaded; loaded = loaded->next) {
            if (loaded->kernel) {
                loaded->kernel->retire();
            }
        }
    }
}

Operator::~Operator() {
    for (const auto &head : loaded_) {
        for (const Loaded *loaded = head.load(); loaded;) {
            delete std::exchange(loaded, loaded->next);
        }
    }
}

NineToothedResult Operator::create(const NineToothedOperator *source, const Operator *&opened) {
    if (source && source->abi_version > NINETOOTHED_OPERATOR_ABI_VERSION) {
        return fail(NINETOOTHED_INTERNAL_ERROR,
                    "the operator was built by a newer NineToothed: it needs version %d of the "
                    "interface, and this libninetoothed has version %d; upgrade libninetoothed",
                    source->abi_version, NINETOOTHED_OPERATOR_ABI_VERSION);
    }
    if (!source || !source->record || !source->state || !(source->kernels || source->compile)) {
        return fail(NINETOOTHED_NULL_POINTER, "the operator, or one of its tables, is NULL");
    }
    std::unique_ptr<Operator> created;
    try {
        Record record;
        NINETOOTHED_TRY(read_record(source->record, record));
        if (!source->compile && record.kernel_devices.size() != size_t(source->kernel_count)) {
            throw Malformed("its kernels are not those of the library");
        }
        created.reset(new Operator(*source, std::move(record)));
    } catch (const Malformed &error) {
        return fail(NINETOOTHED_INTERNAL_ERROR, "the operator's launch record is damaged: %s",
                    error.what());
    }
    UnloadWatch::free_orphans();
    // Threads that race here each make the tables, and all but one throw theirs away.
    void *earlier = nullptr;
    const bool first = __atomic_compare_exchange_n(source->state, &earlier, created.get(), false,
                                                   __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    if (first) {
        created->unload_watch_.start(created.get(), source->state);
    }
    opened = first ? created.release() : static_cast<Operator *>(earlier);
    return NINETOOTHED_SUCCESS;
}

void Operator::release(const NineToothedOperator &source) noexcept {
    if (auto *opened = static_cast<Operator *>(*source.state)) {
        opened->unload_watch_.stop();
        *source.state = nullptr;
        delete opened;
    }
}

NineToothedResult Operator::load(int kernel, const Queue &queue, const Loaded *&loaded) const {
    auto entry = std::make_unique<Loaded>();
    entry->device_index = queue.index;
    entry->position = kernel;
    if (source_.compile) {
        // Outside the lock: the compiler waits for Python's lock, whose holder may wait for ours.
        const NineToothedResult result =
            source_.compile(source_.context, kernel, queue.architecture, &entry->code);
        if (result != NINETOOTHED_SUCCESS) {
            return fail(result, "%s could not be compiled", record.name.c_str());
        }
    } else {
        entry->code = source_.kernels[kernel];
    }

    // The lock saves loading on a GPU twice. The CPU has nothing to load, and must not wait for a
    // lock that some other thread held when the process forked.
    const int device_type = record.kernel_devices[kernel];
    std::unique_lock<std::mutex> lock(loading_, std::defer_lock);
    if (device_type != NINETOOTHED_CPU) {
        lock.lock();
    }
    loaded = find_loaded(kernel, queue);
    if (!loaded) {
        const Device &device = device_of_type(device_type);
        NINETOOTHED_TRY(device.load(entry->code, queue, entry->kernel, entry->rejection));
        if (entry->kernel) {
            NINETOOTHED_TRY(entry->kernel->adopt(record.kernel_needs[kernel], queue));
        }
        entry->next = loaded_[kernel].load(std::memory_order_acquire);
        while (!loaded_[kernel].compare_exchange_weak(entry->next, entry.get())) {
        }
        loaded = entry.release();
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Operator::refuse(const Loaded &loaded, const Queue &queue) const {
    if (loaded.is_rejected()) {
        return fail(loaded.rejection.result, "%s: %s", record.name.c_str(),
                    loaded.rejection.message.c_str());
    }
    const std::vector<TooLarge> &too_large = record.kernel_too_large[loaded.position];
    for (auto each = too_large.rbegin(); each != too_large.rend(); ++each) {
        if (each->architecture <= queue.architecture) {
            return fail(NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                        "%s cannot run on cuda:%d, since its code was too large to build. %s",
                        record.name.c_str(), queue.index, each->reason.c_str());
        }
    }
    const Device &device = device_of_type(record.kernel_devices[loaded.position]);
    return device.refuse(record.name.c_str(), loaded.code, queue);
}

NineToothedResult Operator::preload(NineToothedStream stream) const {
    const std::vector<int> &devices = record.kernel_devices;
    if (std::count(devices.begin(), devices.end(), NINETOOTHED_CUDA) == 0) {
        return NINETOOTHED_SUCCESS;
    }
    const Device &device = device_of_type(NINETOOTHED_CUDA);
    Queue queue{stream, Queue::any_index};
    const EnteredQueue entered(device, queue);
    NINETOOTHED_TRY(entered.result);
    for (size_t index = 0; index < programs.size(); ++index) {
        if (!record.specializations[index].is_callee) {
            NINETOOTHED_TRY(preload_with_steps(index, queue, true));
        }
    }
    return NINETOOTHED_SUCCESS;
}

NineToothedResult Operator::preload_with_steps(size_t index, const Queue &queue,
                                               bool is_needed) const {
    const Specialization &specialization = record.specializations[index];
    const bool is_function = !specialization.paths.empty();
    const std::vector<Path> &paths = is_function ? specialization.paths : specialization.shortcuts;
    const int architecture = traced_architecture(paths, queue.architecture);
    std::set<int> callees;
    for (const Path &path : paths) {
        if (path.device == NINETOOTHED_CUDA && path.suits(architecture) &&
            is_reachable(specialization, programs[index], path.candidate, NINETOOTHED_CUDA,
                         queue.architecture)) {
            for (const Step &step : path.steps) {
                callees.insert(step.callee);
            }
        }
    }
    for (const int callee : callees) {
        NINETOOTHED_TRY(preload_with_steps(callee, queue, is_needed && is_function));
    }
    return preload(programs[index], specialization, queue, is_needed);
}

NineToothedResult Operator::preload(const Program &program, const Specialization &specialization,
                                    const Queue &queue, bool is_needed) const {
    const Loaded *loaded = nullptr;
    const auto load_each = [&](bool reachable, bool &any) -> NineToothedResult {
        for (const Program::Choice &choice : program.choices[NINETOOTHED_CUDA]) {
            if (is_reachable(specialization, program, choice.variant->candidate, NINETOOTHED_CUDA,
                             queue.architecture) == reachable) {
                NINETOOTHED_TRY(find_kernel(choice.variant->kernel, queue, loaded));
                if (loaded->kernel) {
                    NINETOOTHED_TRY(loaded->kernel->prepare(queue));
                    any = true;
                }
            }
        }
        return NINETOOTHED_SUCCESS;
    };
    bool has_winner = false, has_other = false;
    NINETOOTHED_TRY(load_each(true, has_winner));
    // The last variant is the one that takes whatever the others refuse.
    const Loaded *last = loaded;
    if (!last || last->kernel || !is_needed) {
        return NINETOOTHED_SUCCESS;
    }
    // A call would go on to the candidates that tuning did not choose.
    if (last->is_rejected()) {
        NINETOOTHED_TRY(load_each(false, has_other));
    }
    return has_other ? NINETOOTHED_SUCCESS : refuse(*last, queue);
}

} // namespace ninetoothed::core

using ninetoothed::core::Operator;

NineToothedResult ninetoothed_operator_preload(const NineToothedOperator *op,
                                               NineToothedStream stream) {
    return ninetoothed::core::without_exceptions([&]() -> NineToothedResult {
        const Operator *opened;
        NINETOOTHED_TRY(Operator::open(op, opened));
        return opened->preload(stream);
    });
}

void ninetoothed_operator_release(const NineToothedOperator *op) {
    if (op && op->abi_version <= NINETOOTHED_OPERATOR_ABI_VERSION && op->state) {
        Operator::release(*op);
    }
}

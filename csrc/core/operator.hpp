// The runtime's own tables for an operator, made on first use. Only the loaded kernels change
// later.
#pragma once

#include "core/device.hpp"
#include "core/overlap_rules.hpp"
#include "core/points.hpp"
#include "core/program.hpp"
#include "core/record.hpp"
#include "core/unloading.hpp"

#include <atomic>
#include <mutex>

namespace ninetoothed::core {

class Operator {
public:
    // Throws only std::bad_alloc.
    static NineToothedResult open(const NineToothedOperator *source, const Operator *&opened) {
        opened = source && source->abi_version <= NINETOOTHED_OPERATOR_ABI_VERSION && source->state
                     ? static_cast<Operator *>(__atomic_load_n(source->state, __ATOMIC_ACQUIRE))
                     : nullptr;
        return opened ? NINETOOTHED_SUCCESS : create(source, opened);
    }

    static void release(const NineToothedOperator &source) noexcept;

    // For an operator whose library has been unloaded.
    void retire_kernels() const noexcept;

    ~Operator();

    // A kernel on one device. The first call for each loads it, and later ones take no lock.
    struct Loaded {
        int device_index;
        // Among the record's kernels.
        int position;
        NineToothedKernelCode code;
        // Null if none of the code suits the device, or if the driver rejects it.
        std::unique_ptr<Kernel> kernel;
        Rejection rejection;
        const Loaded *next;

        bool is_rejected() const noexcept { return rejection.result != NINETOOTHED_SUCCESS; }
    };

    NineToothedResult find_kernel(int kernel, const Queue &queue, const Loaded *&loaded) const {
        loaded = find_loaded(kernel, queue);
        return loaded ? NINETOOTHED_SUCCESS : load(kernel, queue, loaded);
    }

    // Says why none of a kernel's code suits the queue's device.
    [[gnu::cold]] NineToothedResult refuse(const Loaded &loaded, const Queue &queue) const;

    NineToothedResult preload(NineToothedStream stream) const;

    const Record record;
    const PointIndex points;
    // One for each specialization.
    const std::vector<Program> programs;
    const std::vector<OverlapRules> overlap_rules;
    // Whether NINETOOTHED_LOG was set when the operator was first used.
    const bool logs;

    // The rest is for the keys of recent calls. No other operator of the process has had this one.
    const uint64_t serial;
    // The bits of an address that a check or an expression depends on. Every call checks that its
    // elements are aligned, which takes the lowest three.
    uint64_t address_bits = sizeof(double) - 1;
    // The same for a schedule, which may hold planned variants too.
    uint64_t scheduled_address_bits = address_bits;
    // Whether a key can stand for a call at all.
    bool repeats_calls;

private:
    Operator(const NineToothedOperator &source, Record read);

    static NineToothedResult create(const NineToothedOperator *source, const Operator *&opened);

    const Loaded *find_loaded(int kernel, const Queue &queue) const noexcept {
        const Loaded *loaded = loaded_[kernel].load(std::memory_order_acquire);
        while (loaded && loaded->device_index != queue.index) {
            loaded = loaded->next;
        }
        return loaded;
    }

    NineToothedResult load(int kernel, const Queue &queue, const Loaded *&loaded) const;

    // The steps of a shortcut are not needed: it is no error if they have no code for the device.
    NineToothedResult preload_with_steps(size_t specialization, const Queue &queue,
                                         bool is_needed) const;
    NineToothedResult preload(const Program &program, const Specialization &specialization,
                              const Queue &queue, bool is_needed) const;

    const NineToothedOperator source_;
    // For each kernel, a list that only grows at its head.
    mutable std::vector<std::atomic<const Loaded *>> loaded_;
    mutable std::mutex loading_;
    UnloadWatch unload_watch_;
};

// Enters a queue, and leaves it at the end of the scope.
class EnteredQueue {
public:
    EnteredQueue(const Device &device, Queue &queue) noexcept
        : result(device.enter(queue)), device_(device), queue_(queue) {}
    EnteredQueue(const EnteredQueue &) = delete;
    ~EnteredQueue() {
        if (result == NINETOOTHED_SUCCESS && queue_.borrowed != 0) {
            device_.leave(queue_);
        }
    }

    const NineToothedResult result;

private:
    const Device &device_;
    const Queue &queue_;
};

} // namespace ninetoothed::core

#include "core/unloading.hpp"

#include "core/operator.hpp"

#include <link.h>
#include <pthread.h>

#include <utility>

namespace ninetoothed::core {
namespace {

// It guards the rest.
std::mutex watching;
UnloadWatch *first_watch = nullptr;
unsigned long long unloads_seen = 0;

// A child must not inherit the lock from a thread that it does not have.
[[gnu::constructor]] void hold_the_lock_across_forks() {
    const auto unlock = [] { watching.unlock(); };
    pthread_atfork([] { watching.lock(); }, unlock, unlock);
}

// The loader keeps each library mapped during its visit, which returns true to stop.
template <typename Visit>
bool visit_libraries(Visit visit) noexcept {
    const auto callback = [](dl_phdr_info *library, size_t, void *erased) -> int {
        return (*static_cast<Visit *>(erased))(*library);
    };
    return dl_iterate_phdr(callback, &visit) != 0;
}

bool holds(const dl_phdr_info &library, const void *address) noexcept {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - library.dlpi_addr;
    for (int index = 0; index < library.dlpi_phnum; ++index) {
        const auto &segment = library.dlpi_phdr[index];
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 &&
            offset - segment.p_vaddr < segment.p_memsz) {
            return true;
        }
    }
    return false;
}

} // namespace

void UnloadWatch::stop() noexcept {
    const std::lock_guard<std::mutex> lock(watching);
    for (UnloadWatch **link = &first_watch; *link; link = &(*link)->next_) {
        if (*link == this) {
            *link = next_;
            break;
        }
    }
}

void UnloadWatch::start(const Operator *owner, void *const *state) noexcept {
    const std::lock_guard<std::mutex> lock(watching);
    if (visit_libraries([&](const dl_phdr_info &library) { return holds(library, state); })) {
        owner_ = owner;
        state_ = state;
        next_ = std::exchange(first_watch, this);
    }
}

void UnloadWatch::mark_living() noexcept {
    visit_libraries([](const dl_phdr_info &library) {
        for (UnloadWatch *watch = first_watch; watch; watch = watch->next_) {
            // A library that took the place of an unloaded one has something else there.
            watch->is_living_ |= holds(library, watch->state_) &&
                                 __atomic_load_n(watch->state_, __ATOMIC_RELAXED) == watch->owner_;
        }
        return false;
    });
}

void UnloadWatch::free_orphans() noexcept {
    const std::lock_guard<std::mutex> lock(watching);
    unsigned long long unloads = 0;
    visit_libraries([&](const dl_phdr_info &library) {
        unloads = library.dlpi_subs;
        return true;
    });
    if (std::exchange(unloads_seen, unloads) == unloads) {
        return;
    }
    mark_living();
    for (UnloadWatch **link = &first_watch; *link;) {
        UnloadWatch *watch = *link;
        if (std::exchange(watch->is_living_, false)) {
            link = &watch->next_;
        } else {
            *link = watch->next_;
            delete watch->owner_;
        }
    }
}

} // namespace ninetoothed::core

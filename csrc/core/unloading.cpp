#include "core/unloading.hpp"

#include "core/libraries.hpp"
#include "core/operator.hpp"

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

// A library that took the place of an unloaded one has something else there, perhaps even the
// padding that a sanitizer guards.
[[gnu::no_sanitize_address]] const void *peek(void *const *state) noexcept {
    return __atomic_load_n(state, __ATOMIC_RELAXED);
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
    if (visit_libraries([&](const dl_phdr_info &library) { return holds(library, state, PF_W); })) {
        owner_ = owner;
        state_ = state;
        next_ = std::exchange(first_watch, this);
    }
}

void UnloadWatch::mark_living() noexcept {
    visit_libraries([](const dl_phdr_info &library) {
        for (UnloadWatch *watch = first_watch; watch; watch = watch->next_) {
            watch->is_living_ |=
                holds(library, watch->state_, PF_W) && peek(watch->state_) == watch->owner_;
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
            watch->owner_->retire_kernels();
            delete watch->owner_;
        }
    }
}

} // namespace ninetoothed::core

// For kernels whose programs may wait for one another. A thread runs its programs in order, so one
// that waited for a later one would wait for ever. Instead, a program that has waited for long
// starts another thread, which goes on with the programs that are left.
#pragma once

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "atomics.hpp"
#include "kernel.hpp"

namespace {

// The programs that the runtime gave to one of its threads, and the threads that now share them.
struct Team {
    void (*run)(const u64 *, const i64 *, i64, i64, void *);
    const u64 *arguments;
    const i64 *grid;
    i64 next, end;
    u64 scratch_size;
    int members;
};

struct Member {
    Team *team;
    void *scratch;
    Member *helper; // The one that it has started. It then takes no more programs itself.
    pthread_t thread;
};

thread_local Member *this_member;

inline void *work(void *erased) {
    Member &member = *(this_member = static_cast<Member *>(erased));
    Team &team = *member.team;
    while (!member.helper) {
        const i64 index = __atomic_fetch_add(&team.next, 1, __ATOMIC_RELAXED);
        if (index >= team.end) {
            break;
        }
        team.run(team.arguments, team.grid, index, index + 1, member.scratch);
    }
    __atomic_fetch_sub(&team.members, 1, __ATOMIC_RELAXED);
    if (member.helper) {
        pthread_join(member.helper->thread, nullptr);
        free(member.helper->scratch);
        free(member.helper);
    }
    return nullptr;
}

// If the system has no thread or memory to spare, the program goes on waiting, and tries again.
inline void start_helper(Member &member) {
    Team &team = *member.team;
    auto *helper = static_cast<Member *>(malloc(sizeof(Member)));
    void *scratch = aligned_alloc(64, (team.scratch_size / 64 + 1) * 64);
    if (helper && scratch) {
        *helper = {&team, scratch};
        if (pthread_create(&helper->thread, nullptr, work, helper) == 0) {
            __atomic_fetch_add(&team.members, 1, __ATOMIC_RELAXED);
            member.helper = helper;
            return;
        }
    }
    free(helper);
    free(scratch);
}

// One for each time that a program enters a loop in which it may wait.
class Patience {
public:
    void another_turn() {
        if (++turns_ % 64 != 0) {
            return;
        }
        const u64 now = nanoseconds();
        start_ = start_ ? start_ : now;
        Member &member = *this_member;
        const Team &team = *member.team;
        // A long wait for an earlier program, on another thread, must not start thousands.
        const u64 limit = 100000 + 4000 * u64(__atomic_load_n(&team.members, __ATOMIC_RELAXED));
        if (!member.helper && now - start_ > limit &&
            __atomic_load_n(&team.next, __ATOMIC_RELAXED) < team.end) {
            start_helper(member);
        }
        sched_yield();
    }

private:
    u64 turns_ = 0, start_ = 0;
};

template <class T>
T atomic_poll(i64 address, T expected, u64 timeout) {
    Patience patience;
    for (const u64 start = nanoseconds();; patience.another_turn()) {
        const T seen = atomic_load<T>(address);
        if (seen == expected || nanoseconds() - start >= timeout) {
            return seen;
        }
    }
}

template <void (&Run)(const u64 *, const i64 *, i64, i64, void *), u64 ScratchSize>
void run_as_team(const u64 *arguments, const i64 *grid, i64 begin, i64 end, void *scratch) {
    Team team{Run, arguments, grid, begin, end, ScratchSize, 1};
    Member first{&team, scratch};
    work(&first);
}

} // namespace

#undef NINETOOTHED_FLAGS
#define NINETOOTHED_FLAGS 0
#undef NINETOOTHED_RUN
#define NINETOOTHED_RUN(program, streams, scratch_size)                                            \
    run_as_team<run_programs<program, streams>, scratch_size>

#include "cpu/threads.hpp"

#include "cpu/openmp_host.hpp"

#ifdef _OPENMP
#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#endif

namespace ninetoothed::cpu {

#ifdef _OPENMP

namespace {

// What two threads write lies this far apart, so that neither slows the other.
constexpr size_t cache_line = 64;

// How many items of one thread's range have been taken.
struct alignas(cache_line) Taken {
    std::atomic<int64_t> count{0};
};

struct Job {
    int64_t count;
    int threads;
    RangeFunction function;
    const void *body;
    // One for each thread. Null if the sharing is fixed.
    Taken *taken;

    // `members` is how many threads there really are, which OpenMP may have limited.
    void work(int thread, int members) const noexcept {
        const int shares = std::min(threads, members);
        if (thread >= shares) {
            return;
        }
        // Looking at every range would take long with many threads.
        const int ranges = taken ? std::min(shares, 4) : 1;
        const int64_t share = count / shares, extra = count % shares;
        for (int distance = 0; distance < ranges; ++distance) {
            const int owner = (thread + distance) % shares;
            const int64_t begin = owner * share + std::min<int64_t>(owner, extra);
            const int64_t size = share + (owner < extra);
            if (taken) {
                take_pieces(taken[owner].count, begin, size, thread);
            } else if (size > 0) {
                function(body, begin, begin + size, thread);
            }
        }
    }

    // Each piece is half of what is left. So there are few, and the last ones are small.
    void take_pieces(std::atomic<int64_t> &done, int64_t begin, int64_t size,
                     int thread) const noexcept {
        const int64_t smallest = size / 16 + 1;
        for (int64_t first = done.load(std::memory_order_relaxed); first < size;) {
            const int64_t last = std::min(size, first + std::max(smallest, (size - first) / 2));
            if (done.compare_exchange_weak(first, last, std::memory_order_relaxed)) {
                function(body, begin + first, begin + last, thread);
                first = done.load(std::memory_order_relaxed);
            }
        }
    }
};

// If the wait is long, the thread that is waited for may need this core.
template <typename Condition>
void wait_until(const Condition &condition) noexcept {
    for (int turns = 0; !condition();) {
        if (turns == 2000) {
            sched_yield();
            continue;
        }
        ++turns;
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("isb");
#endif
    }
}

// One thread's part in each job. Whoever claims it does it, so a thread that has lost its core
// holds nobody up.
class alignas(cache_line) Part {
public:
    bool claim(uint64_t job) noexcept {
        uint64_t last = stage_.load(std::memory_order_relaxed);
        return last < 2 * job - 1 && stage_.compare_exchange_strong(last, 2 * job - 1);
    }
    void finish(uint64_t job) noexcept { stage_.store(2 * job, std::memory_order_release); }
    bool is_finished(uint64_t job) const noexcept {
        return stage_.load(std::memory_order_acquire) == 2 * job;
    }

private:
    std::atomic<uint64_t> stage_{0};
};

// The threads of a parallel region, of which the first hands jobs to the others.
class Team {
public:
    explicit Team(Part *parts) noexcept : parts_(parts) {}

    int members = 1;

    void run(const Job &job) noexcept {
        const int helpers = std::min(job.threads, members) - 1;
        job_ = job;
        announce(helpers);
        job.work(0, members);
        for (int thread = 1; thread <= helpers; ++thread) {
            try_part(thread, jobs_, members);
        }
        for (int thread = 1; thread <= helpers; ++thread) {
            wait_until([&] { return parts_[thread].is_finished(jobs_); });
        }
    }

    void dismiss() noexcept { announce(everyone_leaves); }

    void serve(int thread, int count) noexcept {
        for (uint64_t seen = 0;;) {
            const uint64_t before = seen;
            wait_until([&] { return (seen = notice_.load(std::memory_order_acquire)) != before; });
            const auto helpers = static_cast<uint32_t>(seen);
            if (helpers == everyone_leaves) {
                return;
            }
            if (static_cast<uint32_t>(thread) <= helpers) {
                try_part(thread, seen >> 32, count);
            }
        }
    }

private:
    static constexpr uint32_t everyone_leaves = UINT32_MAX;

    void announce(uint32_t helpers) noexcept {
        notice_.store(++jobs_ << 32 | helpers, std::memory_order_release);
    }

    // Without a claim, a thread must not read the job, which may be the next one by now.
    void try_part(int thread, uint64_t job, int count) noexcept {
        if (parts_[thread].claim(job)) {
            job_.work(thread, count);
            parts_[thread].finish(job);
        }
    }

    uint64_t jobs_ = 0;
    // The number of the job, and in the low half how many threads besides the first work on it.
    alignas(cache_line) std::atomic<uint64_t> notice_{0};
    Job job_;
    Part *const parts_;
};

// Set only in the first thread of a team.
thread_local Team *own_team = nullptr;

// A parallel region cannot end until each of its threads has had a core. On a crowded host that
// takes milliseconds, and short calls are then quicker on one thread.
class Crowding {
public:
    using Clock = std::chrono::steady_clock;

    bool says_to_stay_alone() const noexcept { return delays_ >= 2 && Clock::now() < until_; }

    void note(Clock::duration work, Clock::duration delay) noexcept {
        using namespace std::chrono_literals;
        // One delay may be chance. After a second, threads are tried again only now and then.
        delays_ = delay > std::max<Clock::duration>(work, 1ms) ? delays_ + 1 : 0;
        until_ = Clock::now() + std::min<Clock::duration>(10 * delay, 100ms);
    }

private:
    int64_t delays_ = 0;
    Clock::time_point until_;
};

thread_local Crowding crowding;
// Set while a call's steps stay on this thread.
thread_local bool is_alone = false;

} // namespace

int available_threads() noexcept {
    if (omp_in_parallel()) {
        return own_team ? own_team->members : 1;
    }
    return is_forked_child() ? 1 : omp_get_max_threads();
}

void run_in_parallel(int64_t count, int threads, Sharing sharing, RangeFunction function,
                     const void *body) noexcept {
    if (is_alone) {
        function(body, 0, count, 0);
        return;
    }
    Job job{count, threads, function, body, nullptr};
    // With one item for each thread, there is nothing to balance.
    const int counters = sharing == Sharing::balanced && count > threads ? threads : 0;
    void *memory = __builtin_alloca_with_align(sizeof(Taken) * counters, 8 * alignof(Taken));
    if (counters > 0) {
        job.taken = static_cast<Taken *>(memory);
        std::uninitialized_default_construct_n(job.taken, counters);
    }
    if (own_team) {
        own_team->run(job);
        return;
    }
    note_use_of_openmp();
    // The whole team is woken even for fewer shares, since libgomp ends the threads that a smaller
    // team leaves out, and would start them again for the next large call.
#pragma omp parallel
    job.work(omp_get_thread_num(), omp_get_num_threads());
}

void keep_threads_ready(void (*function)(void *), void *context) noexcept {
    if (crowding.says_to_stay_alone()) {
        is_alone = true;
        function(context);
        is_alone = false;
        return;
    }
    note_use_of_openmp();
    const int most = omp_get_max_threads();
    auto *parts =
        static_cast<Part *>(__builtin_alloca_with_align(sizeof(Part) * most, 8 * alignof(Part)));
    std::uninitialized_default_construct_n(parts, most);
    Team team(parts);
    const auto start = Crowding::Clock::now();
    Crowding::Clock::duration work{};
#pragma omp parallel
    if (const int thread = omp_get_thread_num(); thread > 0) {
        team.serve(thread, omp_get_num_threads());
    } else {
        team.members = omp_get_num_threads();
        own_team = &team;
        const auto first_step = Crowding::Clock::now();
        function(context);
        work = Crowding::Clock::now() - first_step;
        own_team = nullptr;
        team.dismiss();
    }
    crowding.note(work, Crowding::Clock::now() - start - work);
}

bool threads_are_ready() noexcept {
    return own_team != nullptr;
}

#else

int available_threads() noexcept {
    return 1;
}

void run_in_parallel(int64_t count, int, Sharing, RangeFunction function,
                     const void *body) noexcept {
    function(body, 0, count, 0);
}

void keep_threads_ready(void (*function)(void *), void *context) noexcept {
    function(context);
}

bool threads_are_ready() noexcept {
    return false;
}

#endif

} // namespace ninetoothed::cpu

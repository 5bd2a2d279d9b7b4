#include "cpu/threads.hpp"

#include "cpu/openmp_host.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace ninetoothed::cpu {

#ifdef _OPENMP

int available_threads() noexcept {
    return is_forked_child() || omp_in_parallel() ? 1 : omp_get_max_threads();
}

void run_in_parallel(int64_t count, int threads, RangeFunction function,
                     const void *body) noexcept {
    note_use_of_openmp();
    // The whole team is woken even for fewer shares, since libgomp ends the threads that a smaller
    // team leaves out, and would start them again for the next large call.
#pragma omp parallel
    {
        const int thread = omp_get_thread_num();
        const int shares = threads < omp_get_num_threads() ? threads : omp_get_num_threads();
        const int64_t share = count / shares, extra = count % shares;
        const int64_t begin = thread * share + (thread < extra ? thread : extra);
        const int64_t end = begin + share + (thread < extra);
        if (thread < shares && begin < end) {
            function(body, begin, end, thread);
        }
    }
}

#else

int available_threads() noexcept {
    return 1;
}

void run_in_parallel(int64_t count, int, RangeFunction function, const void *body) noexcept {
    function(body, 0, count, 0);
}

#endif

} // namespace ninetoothed::cpu

// Failures: a result code for the program, and a message for the person.
#pragma once

#include <ninetoothed.h>

#include <exception>
#include <new>

namespace ninetoothed::core {

// Records a printf-style message for ninetoothed_last_error(), and returns `result`.
[[gnu::cold, gnu::format(printf, 2, 3)]] NineToothedResult fail(NineToothedResult result,
                                                                const char *format, ...) noexcept;

[[gnu::cold]] NineToothedResult out_of_memory() noexcept;

// Runs the body of a C entry point, so that no exception crosses into C.
template <typename Body>
NineToothedResult without_exceptions(Body &&body) noexcept {
    try {
        return body();
    } catch (const std::bad_alloc &) {
        return out_of_memory();
    } catch (const std::exception &error) {
        return fail(NINETOOTHED_INTERNAL_ERROR, "%s", error.what());
    }
}

} // namespace ninetoothed::core

// Returns from the enclosing function if `call` fails.
#define NINETOOTHED_TRY(call)                                                                      \
    do {                                                                                           \
        if (const NineToothedResult result_ = (call); result_ != NINETOOTHED_SUCCESS) {            \
            return result_;                                                                        \
        }                                                                                          \
    } while (false)

// Letting other Python threads run during a long call.
#pragma once

#include "python/reference.hpp"

#include <ninetoothed.h>

namespace ninetoothed::python {

// Below this many elements, the work is shorter than a wait to take the GIL back.
constexpr int64_t elements_worth_releasing_gil = 16384;

// `work` must not throw, and must take the GIL for anything that it asks of Python.
template <typename Work>
NineToothedResult without_gil_if_large(int64_t elements, Work work) noexcept {
    PyThreadState *thread =
        elements >= elements_worth_releasing_gil ? PyEval_SaveThread() : nullptr;
    const NineToothedResult result = work();
    if (thread) {
        PyEval_RestoreThread(thread);
    }
    return result;
}

} // namespace ninetoothed::python

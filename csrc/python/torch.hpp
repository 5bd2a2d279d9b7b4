// What DLPack does not say about a torch tensor, and what torch must be told.
//
// A function that returns false has set a Python exception, unless it asks a question.
#pragma once

#include "python/reference.hpp"

#include <ninetoothed.h>

namespace ninetoothed::python::torch {

bool is_meta(PyObject *tensor) noexcept;

// Refuses a tensor whose memory does not hold its values. Sets `data` to null if it has no memory.
bool check_view(PyObject *tensor, const char *name, NineToothedArray &array) noexcept;

// A call that torch does not see. It is refused where torch would then go wrong in silence.
class Call {
public:
    explicit Call(const char *function) noexcept : function_(function) {}

    // For each tensor whose elements the call uses.
    bool admit(PyObject *tensor, const char *name) noexcept;

private:
    const char *function_;
    bool started_ = false, may_have_tangents_ = false;
};

// Lets autograd notice that a tensor it may have saved has changed.
bool note_write(PyObject *tensor) noexcept;

} // namespace ninetoothed::python::torch

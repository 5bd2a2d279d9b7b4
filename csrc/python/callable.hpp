// A Python type whose instances are called through vectorcall, and that Python may subclass.
#pragma once

#include "python/reference.hpp"

#include <structmember.h>

#include <cstddef>
#include <new>
#include <utility>

namespace ninetoothed::python {

// Arguments as vectorcall passes them.
struct Arguments {
    PyObject *const *values;
    Py_ssize_t positional_count;
    // A tuple that names the values after the positional ones, or null.
    PyObject *keywords;
};

// `Body` has `bool initialize(args, kwargs)`, `PyObject *call(self, arguments)` and
// `int traverse(visit, arg)`. The first two may throw std::bad_alloc.
template <typename Body>
class Callable {
public:
    // `name` is dotted, and must last.
    static PyObject *create_type(const char *name) noexcept {
        static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET,
                                         offsetof(Callable, vectorcall_), READONLY, nullptr},
                                        {}};
        PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(allocate)},
                               {Py_tp_init, reinterpret_cast<void *>(initialize)},
                               {Py_tp_call, reinterpret_cast<void *>(PyVectorcall_Call)},
                               {Py_tp_traverse, reinterpret_cast<void *>(traverse)},
                               {Py_tp_clear, reinterpret_cast<void *>(clear)},
                               {Py_tp_dealloc, reinterpret_cast<void *>(deallocate)},
                               {Py_tp_members, members},
                               {}};
        PyType_Spec specification = {name, sizeof(Callable), 0,
                                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC |
                                         Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
                                     slots};
        type_ = PyType_FromSpec(&specification);
        return Py_XNewRef(type_);
    }

    // Raises TypeError for any other object, and for an instance that was never initialised.
    static Body *body_of(PyObject *object) noexcept {
        auto *type = reinterpret_cast<PyTypeObject *>(type_);
        if (PyObject_TypeCheck(object, type) && cast(object).body_) {
            return cast(object).body_;
        }
        PyErr_Format(PyExc_TypeError, "expected an initialised %s, not this %s", type->tp_name,
                     Py_TYPE(object)->tp_name);
        return nullptr;
    }

private:
    static Callable &cast(PyObject *self) noexcept { return *reinterpret_cast<Callable *>(self); }

    static PyObject *allocate(PyTypeObject *type, PyObject *, PyObject *) noexcept {
        PyObject *self = type->tp_alloc(type, 0);
        if (self) {
            cast(self).vectorcall_ = call;
        }
        return self;
    }

    static int initialize(PyObject *self, PyObject *args, PyObject *kwargs) noexcept try {
        if (cast(self).body_) {
            PyErr_SetString(PyExc_TypeError, "the object is already initialised");
            return -1;
        }
        auto body = std::make_unique<Body>();
        if (!body->initialize(args, kwargs)) {
            return -1;
        }
        cast(self).body_ = body.release();
        return 0;
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
        return -1;
    }

    static PyObject *call(PyObject *self, PyObject *const *values, size_t count,
                          PyObject *keywords) noexcept try {
        Body *body = cast(self).body_ ? cast(self).body_ : body_of(self);
        return body ? body->call(self, {values, PyVectorcall_NARGS(count), keywords}) : nullptr;
    } catch (const std::bad_alloc &) {
        return PyErr_NoMemory();
    }

    static int traverse(PyObject *self, visitproc visit, void *arg) noexcept {
        Py_VISIT(Py_TYPE(self));
        return cast(self).body_ ? cast(self).body_->traverse(visit, arg) : 0;
    }

    static int clear(PyObject *self) noexcept {
        delete std::exchange(cast(self).body_, nullptr);
        return 0;
    }

    static void deallocate(PyObject *self) noexcept {
        PyTypeObject *type = Py_TYPE(self);
        PyObject_GC_UnTrack(self);
        clear(self);
        type->tp_free(self);
        Py_DECREF(type);
    }

    static inline PyObject *type_ = nullptr;

    PyObject head_;
    vectorcallfunc vectorcall_;
    Body *body_;
};

} // namespace ninetoothed::python

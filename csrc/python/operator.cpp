#include "python/operator.hpp"

#include "python/gil.hpp"
#include "python/torch.hpp"

#include <algorithm>
#include <climits>
#include <cmath>

namespace ninetoothed::python {
namespace {

// Keeps an exception that is not the conversion's own complaint about the type.
bool refuse_scalar(PyObject *value, const char *name, const char *expected) noexcept {
    if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "`%s` must be %s, not %.100R", name, expected, value);
    }
    return false;
}

bool read_real(PyObject *value, const char *name, double &real) noexcept {
    real = PyFloat_AsDouble(value);
    return real != -1 || !PyErr_Occurred() || refuse_scalar(value, name, "a number");
}

bool read_integer(PyObject *value, const char *name, bool is_unsigned, int64_t &bits) noexcept {
    Reference integer(PyNumber_Index(value));
    if (!integer) {
        PyErr_Clear();
        const double real = PyFloat_AsDouble(value);
        if (PyErr_Occurred() || !std::isfinite(real) || real != std::trunc(real)) {
            return refuse_scalar(value, name, "an integer");
        }
        integer.reset(PyLong_FromDouble(real));
    }
    bits = is_unsigned ? static_cast<int64_t>(PyLong_AsUnsignedLongLong(integer.get()))
                       : PyLong_AsLongLong(integer.get());
    if (bits == -1 && PyErr_Occurred()) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "`%s` is %R, which does not fit in %s", name, value,
                     is_unsigned ? "uint64" : "int64");
        return false;
    }
    return true;
}

// A failure of `compile` has raised already.
PyObject *finish(NineToothedResult result) noexcept {
    if (result == NINETOOTHED_SUCCESS) {
        Py_RETURN_NONE;
    }
    return PyErr_Occurred() ? nullptr : raise_result(result);
}

} // namespace

Operator::~Operator() {
    ninetoothed_operator_release(&tables_);
}

bool Operator::initialize(PyObject *args, PyObject *kwargs) {
    static const char *keywords[] = {"name", "parameters", "record", "code", nullptr};
    const char *function, *record;
    PyObject *parameters, *code;
    if (!PyArg_ParseTupleAndKeywords(args, kwargs, "sO!sO", const_cast<char **>(keywords),
                                     &function, &PyList_Type, &parameters, &record, &code)) {
        return false;
    }
    signature_.function = function;
    record_ = record;
    for (Py_ssize_t index = 0; index < PyList_GET_SIZE(parameters); ++index) {
        const char *name, *word;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(parameters, index), "ss", &name, &word)) {
            return false;
        }
        const int role = find_word(word, {"measured", "read", "written", "double", "int64",
                                          "uint64", "ignored", "omitted", "key", "float_key"});
        if (role < 0) {
            return false;
        }
        if (roles_.emplace_back(static_cast<Role>(role)) != Role::omitted) {
            is_array_.push_back(roles_.back() <= Role::written);
            if (!signature_.append(name)) {
                return false;
            }
        }
    }
    if (roles_.size() > max_parameters) {
        PyErr_Format(PyExc_ValueError, "%s has more than %zu parameters", function, max_parameters);
        return false;
    }

    // The state is our own, since the library may hold another version of the runtime.
    NineToothedOperator tables = {
        NINETOOTHED_OPERATOR_ABI_VERSION, 0, record_.c_str(), nullptr, &state_, nullptr, nullptr};
    if (PyCallable_Check(code)) {
        compiler_.reset(Py_NewRef(code));
        tables.compile = compile;
        tables.context = this;
    } else if (const auto *built = static_cast<NineToothedOperator *>(PyLong_AsVoidPtr(code))) {
        tables.abi_version = built->abi_version;
        tables.kernel_count = built->kernel_count;
        tables.kernels = built->kernels;
    }
    tables_ = tables;
    return !PyErr_Occurred();
}

int Operator::traverse(visitproc visit, void *arg) const noexcept {
    Py_VISIT(compiler_.get());
    return 0;
}

PyObject *Operator::call(PyObject *self, const Arguments &arguments) {
    PyObject *spare[max_parameters];
    PyObject *const *values = signature_.bind(arguments, spare);
    if (!values) {
        return nullptr;
    }
    ArrayViews views;
    for (size_t position = 0; position < signature_.size(); ++position) {
        if (takes_array(position) && !views.open(values[position], signature_.name(position))) {
            return nullptr;
        }
    }
    return run(self, values, views);
}

PyObject *Operator::run(PyObject *self, PyObject *const *values, const ArrayViews &views) noexcept {
    const void *arguments[max_parameters];
    union {
        double real;
        int64_t integer;
    } scalars[max_parameters];
    int keys[max_parameters];
    size_t position = 0, array_count = 0, key_count = 0;
    // The array whose library's stream we use: for choice, one that is written.
    const ArrayView *leader = nullptr;
    int64_t largest = 0;
    const char *function = signature_.function.c_str();
    torch::Call torch_call(function);
    struct {
        const ArrayView *view;
        bool written;
    } used[max_parameters];
    size_t used_count = 0;

    for (size_t slot = 0; slot < roles_.size(); ++slot) {
        const Role role = roles_[slot];
        arguments[slot] = &scalars[slot];
        if (role == Role::omitted) {
            continue;
        }
        const char *name = signature_.name(position);
        PyObject *value = values[position++];
        bool good = true;
        if (role <= Role::written) {
            const ArrayView &view = views[array_count++];
            arguments[slot] = &view.array;
            if (role != Role::measured) {
                good = view.require_elements(name, function) &&
                       (role != Role::written || view.require_writable(name)) &&
                       (view.library != Library::torch || torch_call.admit(value, name));
                used[used_count++] = {&view, role == Role::written};
            }
            if (view.array.device == NINETOOTHED_CPU) {
                largest = std::max(largest, view.element_count());
            } else if (!leader || role == Role::written) {
                leader = &view;
            }
        } else if (role == Role::real) {
            good = read_real(value, name, scalars[slot].real);
        } else if (role == Role::key || role == Role::float_key) {
            good = read_key(self, value, name, role, keys[key_count++]);
        } else if (role != Role::ignored) {
            good = read_integer(value, name, role == Role::unsigned_, scalars[slot].integer);
        }
        if (!good) {
            return nullptr;
        }
    }

    NineToothedStream stream = nullptr;
    const auto order_streams = [&](ArrayView::Moment moment) {
        return !leader || std::all_of(used, used + used_count, [&](const auto &each) {
            return leader->order_with(*each.view, stream, moment);
        });
    };
    if ((leader && !leader->current_stream(stream)) ||
        !order_streams(ArrayView::Moment::before_launch)) {
        return nullptr;
    }
    // A call on the GPU only queues its work.
    const NineToothedResult result = without_gil_if_large(leader ? 0 : largest, [&] {
        return ninetoothed_operator_run(&tables_, stream, arguments, keys);
    });
    const auto note_write = [](const auto &each) {
        return !each.written || each.view->library != Library::torch ||
               torch::note_write(each.view->object());
    };
    if (result == NINETOOTHED_SUCCESS && !(std::all_of(used, used + used_count, note_write) &&
                                           order_streams(ArrayView::Moment::after_launch))) {
        return nullptr;
    }
    return finish(result);
}

PyObject *Operator::preload(NineToothedStream stream) noexcept {
    return finish(ninetoothed_operator_preload(&tables_, stream));
}

bool Operator::read_key(PyObject *self, PyObject *value, const char *name, Role role,
                        int &key) const noexcept {
    const Reference encoded(role == Role::key && PyLong_Check(value)
                                ? Py_NewRef(value)
                                : PyObject_CallMethod(self, "_encode_key", "sO", name, value));
    int64_t wide;
    if (!encoded || !read_integer(encoded.get(), name, false, wide)) {
        return false;
    }
    if (wide < INT_MIN || wide > INT_MAX) {
        PyErr_Format(PyExc_ValueError, "`%s` is %R, which is too large for a key", name, value);
        return false;
    }
    key = static_cast<int>(wide);
    return true;
}

NineToothedResult Operator::compile(void *context, int32_t kernel, int32_t architecture,
                                    NineToothedKernelCode *code) noexcept {
    const PyGILState_STATE lock = PyGILState_Ensure();
    bool compiled = false;
    try {
        compiled = static_cast<Operator *>(context)->compile_in_python(kernel, architecture, *code);
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    }
    PyGILState_Release(lock);
    return compiled ? NINETOOTHED_SUCCESS : NINETOOTHED_INTERNAL_ERROR;
}

bool Operator::compile_in_python(int32_t kernel, int32_t architecture,
                                 NineToothedKernelCode &code) {
    Reference answer(PyObject_CallFunction(compiler_.get(), "ii", kernel, architecture));
    if (!answer) {
        return false;
    }
    Compiled &compiled = compiled_.emplace_back();
    if (PyLong_Check(answer.get())) {
        compiled.cpu_kernel = static_cast<NineToothedCpuKernel *>(PyLong_AsVoidPtr(answer.get()));
        code = {nullptr, &compiled.cpu_kernel, 0, 1};
        return !PyErr_Occurred();
    }
    compiled.owner.reset(PySequence_Tuple(answer.get()));
    for (Py_ssize_t index = 0; compiled.owner && index < Py_SIZE(compiled.owner.get()); ++index) {
        NineToothedImage image{};
        PyObject *data;
        int scratch = 0;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(compiled.owner.get(), index), "Sspiii|i", &data,
                              &image.entry, &image.kind, &image.architecture, &image.threads,
                              &image.shared_memory, &scratch)) {
            return false;
        }
        image.data = PyBytes_AS_STRING(data);
        image.size = PyBytes_GET_SIZE(data);
        compiled.images.push_back(image);
        if (scratch > 0) {
            compiled.images.push_back({nullptr, static_cast<uint64_t>(scratch), nullptr,
                                       NINETOOTHED_IMAGE_SCRATCH, image.architecture, 0, 0});
        }
    }
    code = {compiled.images.data(), nullptr, static_cast<int32_t>(compiled.images.size()), 0};
    return compiled.owner != nullptr;
}

} // namespace ninetoothed::python

#include "python/binary.hpp"

#include "core/array.hpp"
#include "python/arrays.hpp"
#include "python/binary_scalar.hpp"
#include "python/gil.hpp"
#include "python/torch.hpp"

#include <ninetoothed/detail/binary_abi.hpp>

#include <algorithm>
#include <functional>
#include <iterator>

namespace ninetoothed::python {
namespace {

// The functions of ninetoothed._results, which are kept for good.
struct {
    PyObject *find_makers, *new_cupy, *adopt, *refuse_gradient;
} helpers;

template <typename... Objects>
Reference call(PyObject *callable, Objects... objects) noexcept {
    PyObject *arguments[] = {objects...};
    return Reference(PyObject_Vectorcall(callable, arguments, std::size(arguments), nullptr));
}

constexpr const char *function = "ninetoothed.binary";

bool is_foreign(Library library) noexcept {
    return library == Library::other || library == Library::described;
}

bool open_array(ArrayView &view, PyObject *object, const char *name,
                torch::Call &torch_call) noexcept {
    if (!view.open(object, name) || !view.require_elements(name, function)) {
        return false;
    }
    if (view.library != Library::torch) {
        return true;
    }
    if (!torch_call.admit(object, name)) {
        return false;
    }
    static PyObject *const requires_grad = PyUnicode_InternFromString("requires_grad");
    const Reference answer(PyObject_GetAttr(object, requires_grad));
    if (answer.get() != Py_True) {
        return answer != nullptr;
    }
    const Reference text(PyUnicode_FromString(name));
    return text && call(helpers.refuse_gradient, text.get());
}

// An array or a number.
struct Input {
    PyObject *object;
    const char *name;
    bool is_array;
    ArrayView view;
    BinaryScalar scalar;

    Input(PyObject *argument, const char *argument_name) noexcept
        : object(argument), name(argument_name),
          is_array(!PyFloat_Check(argument) && !PyLong_Check(argument) &&
                   ArrayView::accepts(argument)) {}

    const NineToothedArray &array() const noexcept { return is_array ? view.array : scalar.array; }

    bool has_shape_of(const NineToothedArray &other) const noexcept {
        return is_array && std::equal(other.shape, other.shape + other.ndim, view.array.shape,
                                      view.array.shape + view.array.ndim);
    }
};

bool open_inputs(Input &a, Input &b, torch::Call &torch_call) noexcept {
    if (!a.is_array && !b.is_array) {
        PyErr_Format(PyExc_TypeError, "`a` or `b` must be an array, but they are %s and %s",
                     Py_TYPE(a.object)->tp_name, Py_TYPE(b.object)->tp_name);
        return false;
    }
    return (!a.is_array || open_array(a.view, a.object, a.name, torch_call)) &&
           (!b.is_array || open_array(b.view, b.object, b.name, torch_call)) &&
           (a.is_array || a.scalar.open(a.object, a.name, b.view.array)) &&
           (b.is_array || b.scalar.open(b.object, b.name, a.view.array));
}

// The input that a new result takes after. Any other library goes before NumPy.
const Input &choose_model(const Input &a, const Input &b, const NineToothedArray &result) noexcept {
    if (!a.is_array || !b.is_array) {
        return a.is_array ? a : b;
    }
    if (a.view.library != b.view.library) {
        return a.view.library == Library::numpy ? b : a;
    }
    return a.has_shape_of(result) || !b.has_shape_of(result) ? a : b;
}

// Whether the result should copy the model's order of axes, so that nothing is transposed.
bool follows_layout(const Input &model, const NineToothedArray &result) noexcept {
    if (!model.has_shape_of(result) || is_foreign(model.view.library)) {
        return false;
    }
    const int64_t *strides = model.view.array.strides, *end = strides + result.ndim;
    if (std::find(strides, end, 0) != end) {
        return false;
    }
    // For a row-major model either way gives the same. torch is quicker one way, NumPy the other.
    return model.view.library == Library::torch || !std::is_sorted(strides, end, std::greater{});
}

Reference shape_tuple(const NineToothedArray &array) noexcept {
    Reference shape(PyTuple_New(array.ndim));
    for (int axis = 0; shape && axis < array.ndim; ++axis) {
        PyObject *size = PyLong_FromLongLong(array.shape[axis]);
        if (size == nullptr) {
            return nullptr;
        }
        PyTuple_SET_ITEM(shape.get(), axis, size);
    }
    return shape;
}

// A torch tensor if the model is one, else a NumPy array. A shape of None means like the model.
Reference new_array(const Input &model, PyObject *shape, int dtype) noexcept {
    static PyObject *known_makers[2][core::data_type_count];
    const bool is_torch = model.view.library == Library::torch, is_like = shape == Py_None;
    PyObject *&makers = known_makers[is_torch][dtype];
    if (makers == nullptr) {
        makers =
            PyObject_CallFunction(helpers.find_makers, "si", is_torch ? "torch" : "numpy", dtype);
        if (makers == nullptr) {
            return nullptr;
        }
    }
    PyObject *make = PyTuple_GET_ITEM(makers, is_like), *type = PyTuple_GET_ITEM(makers, 2);
    if (!is_torch) {
        // The last two are `order` and `subok`.
        return is_like ? call(make, model.object, type, Py_None, Py_False)
                       : call(make, shape, type);
    }
    // Each argument that torch has to parse shows, so the dtype is given only if it is new.
    static PyObject *const keyword = Py_BuildValue("(N)", PyUnicode_InternFromString("dtype"));
    PyObject *arguments[] = {model.object, is_like ? type : shape, type};
    return Reference(PyObject_Vectorcall(make, arguments, is_like ? 1 : 2,
                                         dtype == model.view.array.dtype ? nullptr : keyword));
}

Reference new_result(NineToothedBinaryOp op, const Input &a, const Input &b,
                     const Input *&model) noexcept {
    NineToothedArray result;
    int64_t sizes[NINETOOTHED_MAX_NDIM];
    if (const auto failure =
            ninetoothed_internal_binary_result(op, &a.array(), &b.array(), &result, sizes)) {
        return Reference(raise_result(failure));
    }
    model = &choose_model(a, b, result);
    const Library library = model->view.library;
    if (is_foreign(library) &&
        (result.device != NINETOOTHED_CPU || result.dtype == NINETOOTHED_BFLOAT16)) {
        return Reference(PyErr_Format(PyExc_TypeError,
                                      "a result cannot be made for this %s; pass `out`",
                                      Py_TYPE(model->object)->tp_name));
    }
    const Reference shape =
        follows_layout(*model, result) ? Reference(Py_NewRef(Py_None)) : shape_tuple(result);
    if (!shape) {
        return nullptr;
    }
    if (library == Library::cupy) {
        return Reference(PyObject_CallFunction(helpers.new_cupy, "OOi", model->object, shape.get(),
                                               result.dtype));
    }
    return new_array(*model, shape.get(), result.dtype);
}

// What the runtime calls `c`, a Python caller knows as `out`.
void raise_about_out(NineToothedResult result) noexcept {
    const Reference message(PyUnicode_FromString(ninetoothed_last_error()));
    const Reference reworded(
        message ? PyObject_CallMethod(message.get(), "replace", "ss", "`c`", "`out`") : nullptr);
    if (reworded) {
        raise_result(result);
        PyErr_SetObject(PyErr_Occurred(), reworded.get());
    }
}

bool compute(NineToothedBinaryOp op, const ArrayView &c, Input &a, Input &b) noexcept {
    NineToothedStream stream;
    if (!(a.is_array || a.scalar.convert(op, false, c.array.dtype)) ||
        !(b.is_array || b.scalar.convert(op, true, c.array.dtype)) || !c.current_stream(stream)) {
        return false;
    }
    const auto order_streams = [&](ArrayView::Moment moment) {
        return (!a.is_array || c.order_with(a.view, stream, moment)) &&
               (!b.is_array || c.order_with(b.view, stream, moment));
    };
    if (!order_streams(ArrayView::Moment::before_launch)) {
        return false;
    }
    const bool carries_number = c.array.device != NINETOOTHED_CPU && !(a.is_array && b.is_array);
    const auto run = carries_number ? ninetoothed_internal_binary_with_number : ninetoothed_binary;
    const NineToothedResult result = without_gil_if_large(
        c.element_count(), [&] { return run(op, &c.array, &a.array(), &b.array(), stream); });
    if (result != NINETOOTHED_SUCCESS) {
        raise_about_out(result);
    }
    return result == NINETOOTHED_SUCCESS && order_streams(ArrayView::Moment::after_launch);
}

// binary(op, a, b, out)
PyObject *binary(PyObject *, PyObject *const *arguments, Py_ssize_t count) noexcept {
    if (count != 4 || !PyLong_CheckExact(arguments[0])) {
        return PyErr_Format(PyExc_TypeError, "binary() takes an operator's number, a, b and out");
    }
    const auto op = static_cast<NineToothedBinaryOp>(PyLong_AsLong(arguments[0]));
    Input a(arguments[1], "a"), b(arguments[2], "b");
    torch::Call torch_call(function);
    if (!open_inputs(a, b, torch_call)) {
        return nullptr;
    }

    ArrayView c;
    if (PyObject *out = arguments[3]; out != Py_None) {
        const bool done = open_array(c, out, "out", torch_call) && c.require_writable("out") &&
                          compute(op, c, a, b) &&
                          (c.library != Library::torch || torch::note_write(out));
        return done ? Py_NewRef(out) : nullptr;
    }

    const Input *model = nullptr;
    Reference result = new_result(op, a, b, model);
    if (!result || !c.open(result.get(), "out") || !compute(op, c, a, b)) {
        return nullptr;
    }
    if (is_foreign(model->view.library)) {
        result = call(helpers.adopt, model->object, result.get());
    }
    return result.release();
}

} // namespace

bool add_binary(PyObject *module) noexcept {
    static PyMethodDef functions[] = {
        {"binary", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(binary)),
         METH_FASTCALL, nullptr},
        {}};
    const Reference results(PyImport_ImportModule("ninetoothed._results"));
    const auto find = [&](PyObject *&helper, const char *name) {
        return (helper = PyObject_GetAttrString(results.get(), name)) != nullptr;
    };
    return results && find(helpers.find_makers, "find_makers") &&
           find(helpers.new_cupy, "new_cupy") && find(helpers.adopt, "adopt") &&
           find(helpers.refuse_gradient, "refuse_gradient") &&
           PyModule_AddFunctions(module, functions) == 0;
}

} // namespace ninetoothed::python
